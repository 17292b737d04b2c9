// The text of a shader in the making, and how it reaches the kernel's operands.
//
// All work is on vectors of four neighbours along the iteration's last axis. Where a position is in scope, `i0`, `i1`
// and so on are its indices, the last being that of its first lane; and `lanes` holds each lane's index, with those
// past the end repeating the last.
#pragma once

#include <fmt/core.h>

#include "offload/vulkan/shaders.h"

namespace kiln::vulkan {

constexpr int64_t kLanes = 4;
/// The most invocations of a workgroup that every device allows.
constexpr int64_t kGroupSize = 128;

/// A number that counts through some axes, the last fastest.
struct Counter {
  struct Digit {
    std::string name;
    int64_t count;
    int64_t step = 1;
  };

  std::vector<Digit> digits;

  int64_t count() const;
};

class ShaderWriter {
 public:
  ShaderWriter(const Kernel& kernel, std::span<const Place> places);

  const Kernel& kernel() const { return kernel_; }
  int last_axis() const { return kernel_.rank() - 1; }
  int64_t extent(int axis) const { return kernel_.extents[axis].constant(); }
  int64_t stride(int operand, int axis) const { return kernel_.operands[operand].strides[axis].constant(); }

  /// Adds to the body of `main`, where `group` and `local` number the workgroup and the invocation within it.
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }
  /// Names a value, and returns the name.
  std::string let(std::string_view type, const std::string& expression);
  void share(std::string_view name, int64_t vectors);

  /// Counts through the first `axes` axes, and through the last of all by vectors.
  Counter positions(int axes) const;
  void declare(const Counter& counter, const std::string& number);
  void declare_lanes();

  /// Where the operand starts, moved by the indices of the first `axes` axes.
  std::string address(int operand, int axes) const;
  std::string address(int operand) const { return address(operand, last_axis()); }
  /// Whether all of those addresses start a vector, even after any number of `further_strides`.
  bool is_aligned(int operand, const Ints& further_strides = {}) const;

  std::string element(int operand, const std::string& address) const;
  std::string vector(int operand, const std::string& aligned_address) const;
  /// The lanes at `address`, which is `address(operand)` moved by some of `further_strides`.
  std::string load(int operand, const std::string& address, const Ints& further_strides = {});
  std::string load(int operand) { return load(operand, address(operand)); }
  /// Writes the lanes that exist to the output.
  void store(const std::string& value);

  Shader finish(int64_t groups, int64_t group_size = kGroupSize) &&;

 private:
  bool has_whole_vectors(int operand, const Ints& further_strides = {}) const;
  void store_element(const std::string& address, const std::string& value);

  const Kernel& kernel_;
  std::span<const Place> places_;
  std::string shared_;
  std::string body_;
  int names_ = 0;
};

/// "vec4", "ivec4" or "bvec4".
std::string_view vector_type(DType dtype);
std::string vector_literal(DType dtype, double number);

}  // namespace kiln::vulkan
