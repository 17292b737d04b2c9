// Classifies a drawing with the model that kiln_add_model compiled into this program.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "digits.h"

namespace {

constexpr std::string_view kDrawing =
    "  ##### "
    "      # "
    "     #  "
    "   #### "
    "    #   "
    "    #   "
    "   #    "
    "   #    ";
static_assert(kDrawing.size() == DIGITS_INPUT0_COUNT);

int fail(kiln_status status) {
  std::fprintf(stderr, "%s\n", digits_status_text(status));
  return EXIT_FAILURE;
}

}  // namespace

int main() {
  kiln_instance* created = nullptr;
  if (const kiln_status status = digits_create(nullptr, &created)) return fail(status);
  const std::unique_ptr<kiln_instance, decltype(&digits_destroy)> model(created, digits_destroy);

  std::array<float, DIGITS_INPUT0_COUNT> image{};
  std::array<float, DIGITS_OUTPUT0_COUNT> scores{};
  std::transform(kDrawing.begin(), kDrawing.end(), image.begin(), [](char ink) { return ink == '#' ? 1.0F : 0.0F; });
  if (const kiln_status status = digits_run(model.get(), image.data(), scores.data())) return fail(status);

  const auto best = std::max_element(scores.begin(), scores.end());
  std::printf("%td (%.2f)\n", best - scores.begin(), *best);
  return EXIT_SUCCESS;
}
