#include "offload/vulkan/team.h"

#include "offload/vulkan/shader_steps.h"

namespace kiln::vulkan {
namespace {

/// Teams grow until a mid-sized GPU has this much to do at once.
constexpr int64_t kBusyInvocations = 16384;
constexpr int64_t kFewestTermsEach = 4;
/// A longer sum is one of partial sums, which loses less.
constexpr int64_t kLongestPlainSum = 128;

int64_t team_size(int64_t tasks, int64_t terms) {
  int64_t size = 1;
  while (size < kGroupSize && terms >= 2 * size * kFewestTermsEach &&
         (tasks * size < kBusyInvocations || terms > size * kLongestPlainSum))
    size *= 2;
  return size;
}

}  // namespace

Team::Team(ShaderWriter& writer, const Counter& tasks, int64_t terms, Neighbours neighbours)
    : writer_(writer),
      terms_(terms),
      size_(team_size(tasks.count(), terms)),
      spacing_(neighbours == Neighbours::terms ? 1 : kGroupSize / size_),
      groups_(ceil_div(tasks.count(), kGroupSize / size_)) {
  const int64_t teams = kGroupSize / size_;
  if (size_ > 1) writer.share("partial", kGroupSize);
  writer.declare(neighbours == Neighbours::terms ? Counter{{{"team", teams}, {"member", size_}}}
                                                 : Counter{{{"member", size_}, {"team", teams}}},
                 "local");
  writer.line("int task = group * {} + team;", teams);
  writer.line("bool is_real = task < {}, leads = is_real && member == 0;", tasks.count());
  writer.declare(tasks, fmt::format("min(task, {})", tasks.count() - 1));
}

void Team::begin_each_term() { writer_.line("for (int term = member; term < {}; term += {}) {{", terms_, size_); }

std::string Team::fold(Op combiner, const std::function<std::string()>& term) {
  const std::string identity = vector_literal(DType::f32, identity_of(combiner, DType::f32));
  const std::string total = writer_.let("vec4", identity);
  const int64_t block = size_ * kLongestPlainSum;
  std::string part = total;
  if (terms_ > block) {
    writer_.line("for (int first = 0; first < {}; first += {}) {{", terms_, block);
    part = writer_.let("vec4", identity);
    writer_.line("for (int term = first + member; term < min(first + {}, {}); term += {}) {{", block, terms_, size_);
  } else {
    begin_each_term();
  }
  const std::string value = term();
  writer_.line("{} = {};\n}}", part, combined(combiner, part, value));
  if (terms_ > block) writer_.line("{} = {};\n}}", total, combined(combiner, total, part));
  return size_ > 1 ? pool(combiner, total) : total;
}

std::string Team::pool(Op combiner, const std::string& own) {
  writer_.line("partial[local] = {};\nbarrier();", own);
  for (int64_t half = size_ / 2; half > 0; half /= 2) {
    writer_.line("if (member < {}) partial[local] = {};\nbarrier();", half,
                 combined(combiner, "partial[local]", fmt::format("partial[local + {}]", half * spacing_)));
  }
  std::string result = writer_.let("vec4", fmt::format("partial[local - member * {}]", spacing_));
  writer_.line("barrier();");
  return result;
}

}  // namespace kiln::vulkan
