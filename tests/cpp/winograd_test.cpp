// Winograd's convolution against the interpreter's direct one.
#include "harness/cases.h"
#include "support/text.h"

namespace kiln::test {
namespace {

using testing::ContainsRegex;
using testing::Not;

constexpr const char* kWinograd = "winograd|from_planes";

class Winograd : public OnEveryMachine {
 protected:
  Value convolve(Value image, int64_t filters, const Ints& size, const Ints& pads) {
    const WindowAttrs window{size, {1, 1}, {1, 1}, to_shape(pads), to_shape(pads)};
    const Value sums =
        c.emit(Op::conv, {image, c.weights({filters, size[0], size[1], c.shape(image)[3].constant()})}, window);
    return c.apply(Op::add, {sums, c.weights({filters})});
  }

  Cases c;
};

TEST_P(Winograd, TilesThatOverhang) {
  for (const int64_t width : {12, 13, 14, 15, 30}) {
    const Ints image = {c.between(1, 2), c.between(11, 18), width, c.pick<int64_t>({48, 61})};
    const Value x = c.input(image);
    const Value y = convolve(x, c.pick<int64_t>({47, 64}), {3, 3}, {c.between(0, 2), c.between(0, 1)});
    c.output(c.clamp(c.apply(Op::add, {y, c.input(c.type(y).extents())}), -1, 60), to_string(image));
  }
  EXPECT_THAT(c.launches(), ContainsRegex(kWinograd));
  EXPECT_THAT(c.launches({"winograd"}), Not(ContainsRegex(kWinograd)));
  c.expect_compiled_matches(machine());
}

TEST_P(Winograd, OtherWindows) {
  const Value x = c.input({1, 17, 17, 96});
  for (const Ints& size : {Ints{1, 7}, Ints{7, 1}, Ints{5, 5}, Ints{1, 3}, Ints{3, 5}, Ints{2, 2}})
    c.output(convolve(x, 64, size, {size[0] / 2, size[1] / 2}), to_string(size));
  EXPECT_THAT(c.launches(), ContainsRegex(kWinograd));
  c.expect_compiled_matches(machine());
}

TEST_P(Winograd, BlocksOfTilesAndChannelsIntoAConcatenation) {
  Machine small = machine();
  small.target.caches.level2 = 262144;
  const Value large = c.input({1, 45, 50, 32});
  c.output(c.concat({large, convolve(large, 32, {3, 3}, {1, 1})}, 3));
  c.output(convolve(c.input({1, 20, 20, 64}), 192, {3, 3}, {1, 1}));
  c.expect_compiled_matches(small);
}

TEST_P(Winograd, AnyShapeFromOneLibrary) {
  c.output(convolve(c.open_input({Dim::symbol("n"), Dim::symbol("h"), Dim::symbol("w"), 40}), 48, {3, 3}, {1, 1}));
  c.expect_compiled_matches_at(
      machine(), {{{"n", 1}, {"h", 1}, {"w", 1}}, {{"n", 2}, {"h", 29}, {"w", 35}}, {{"n", 0}, {"h", 4}, {"w", 4}}});
}

KILN_ON_FLOAT_MACHINES(Winograd);

}  // namespace
}  // namespace kiln::test
