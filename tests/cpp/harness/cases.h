#pragma once

#include <gmock/gmock.h>

#include <random>

#include "harness/machines.h"
#include "ir/builder.h"
#include "plan/plan.h"

namespace kiln::test {

/// Many small computations in one function, since one library compiles much faster than many.
class Cases : private Graph, public Builder {
 public:
  explicit Cases(uint32_t seed = 0) : Builder(static_cast<Graph&>(*this)), random_(seed) {}

  using Builder::constant;
  using Builder::type;

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool chance(int percent) { return between(0, 99) < percent; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  /// Floats lie in [-1, 1); integers take any value.
  Tensor random(const Ints& extents, DType dtype = DType::f32);

  Value input(Tensor value);
  Value input(const Ints& extents, DType dtype = DType::f32) { return input(random(extents, dtype)); }
  /// An input whose shape has symbols. It gets new random values for each of their bindings.
  Value open_input(const Shape& shape, DType dtype = DType::f32);
  Value weights(const Ints& extents, DType dtype = DType::f32) { return constant(random(extents, dtype)); }
  void output(Value value, const std::string& description = "");

  Module module() const;
  const Tensors& feeds() const { return feeds_; }
  Tensors interpret() const;
  Plan plan(const std::vector<std::string>& disabled_passes = {}, const std::string& target = "x86-64-v3") const;
  /// The family of each launch in that plan.
  std::string launches(const std::vector<std::string>& disabled_passes = {}) const;

  /// Integers must be equal, and floats within `tolerance` of their output's largest magnitude.
  void expect_compiled_matches(const Machine& machine, const CompileOptions& options = {},
                               double tolerance = 1e-5) const;

  /// The same, from one library, for each of the bindings in turn. If `bounded`, the symbols' bounds are declared.
  void expect_compiled_matches_at(const Machine& machine, const std::vector<DimBindings>& bindings,
                                  bool bounded = false);

 private:
  void expect_matches(const Tensors& got, const Tensors& expected, double tolerance) const;

  std::mt19937_64 random_;
  Tensors feeds_;
  Function signature_{"main"};
};

Tensor floats(const Ints& extents, const std::vector<double>& values);
Tensor integers(DType dtype, const Ints& values);

/// The message of the Error that `body` throws.
std::string error_of(const std::function<void()>& body);

/// Parses the text of one graph, as the function "main" with ports named for their positions.
Module parse_graph(std::string_view graph, int inputs = 1, int outputs = 1);

}  // namespace kiln::test
