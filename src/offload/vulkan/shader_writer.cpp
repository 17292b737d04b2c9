#include "offload/vulkan/shader_writer.h"

#include <algorithm>
#include <bit>
#include <set>

#include "offload/vulkan/shader_math.h"
#include "runtime/vulkan_description.h"
#include "support/text.h"

namespace kiln::vulkan {

int64_t Counter::count() const {
  int64_t total = 1;
  for (const Digit& digit : digits) total *= digit.count;
  return total;
}

std::string_view vector_type(DType dtype) {
  return dtype == DType::f32 ? "vec4" : dtype == DType::boolean ? "bvec4" : "ivec4";
}

std::string vector_literal(DType dtype, double number) {
  if (dtype != DType::f32) return fmt::format("{}({})", vector_type(dtype), static_cast<int64_t>(number));
  return fmt::format("vec4(uintBitsToFloat({:#x}u))", std::bit_cast<uint32_t>(static_cast<float>(number)));
}

ShaderWriter::ShaderWriter(const Kernel& kernel, std::span<const Place> places) : kernel_(kernel), places_(places) {}

std::string ShaderWriter::let(std::string_view type, const std::string& expression) {
  std::string name = fmt::format("t{}", names_++);
  line("{} {} = {};", type, name, expression);
  return name;
}

void ShaderWriter::share(std::string_view name, int64_t vectors) {
  shared_ += fmt::format("shared vec4 {}[{}];\n", name, vectors);
}

Counter ShaderWriter::positions(int axes) const {
  Counter counter;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t step = axis == last_axis() ? kLanes : 1;
    counter.digits.push_back({fmt::format("i{}", axis), ceil_div(extent(axis), step), step});
  }
  return counter;
}

void ShaderWriter::declare(const Counter& counter, const std::string& number) {
  // Dividing by a constant costs less without a sign.
  const std::string whole = let("uint", fmt::format("uint({})", number));
  int64_t period = counter.count();
  for (const auto& [name, count, step] : counter.digits) {
    period /= count;
    line("int {} = int({} / {}u % {}u) * {};", name, whole, period, count, step);
  }
}

void ShaderWriter::declare_lanes() {
  line("ivec4 lanes = min(i{} + ivec4(0, 1, 2, 3), {});", last_axis(), extent(last_axis()) - 1);
}

std::string ShaderWriter::address(int operand, int axes) const {
  std::string text = operand < static_cast<int>(runtime::vulkan::kPushedOffsets)
                         ? fmt::format("start[{}]", operand)
                         : std::to_string(places_[operand].offset);
  for (int axis = 0; axis < axes; ++axis) {
    if (stride(operand, axis) != 0) text += fmt::format(" + i{} * {}", axis, stride(operand, axis));
  }
  return text;
}

bool ShaderWriter::is_aligned(int operand, const Ints& further_strides) const {
  Ints steps = further_strides;
  steps.push_back(places_[operand].offset);
  for (int axis = 0; axis < last_axis(); ++axis) steps.push_back(stride(operand, axis));
  return kernel_.operands[operand].dtype == DType::f32 &&
         std::ranges::all_of(steps, [](int64_t step) { return step % kLanes == 0; });
}

bool ShaderWriter::has_whole_vectors(int operand, const Ints& further_strides) const {
  return stride(operand, last_axis()) == 1 && extent(last_axis()) % kLanes == 0 && is_aligned(operand, further_strides);
}

std::string ShaderWriter::element(int operand, const std::string& address) const {
  const int binding = places_[operand].binding;
  switch (kernel_.operands[operand].dtype) {
    case DType::f32: return fmt::format("floats{}[{}]", binding, address);
    case DType::i32: return fmt::format("int(words{}[{}])", binding, address);
    default: return fmt::format("((words{0}[({1}) >> 2] >> (({1}) & 3) * 8 & 255u) != 0u)", binding, address);
  }
}

std::string ShaderWriter::vector(int operand, const std::string& aligned_address) const {
  return fmt::format("vectors{}[({}) >> 2]", places_[operand].binding, aligned_address);
}

std::string ShaderWriter::load(int operand, const std::string& address, const Ints& further_strides) {
  const std::string_view type = vector_type(kernel_.operands[operand].dtype);
  const int64_t step = stride(operand, last_axis());
  if (step == 0) return let(type, fmt::format("{}({})", type, element(operand, address)));
  if (has_whole_vectors(operand, further_strides))
    return let(type, vector(operand, fmt::format("{} + i{}", address, last_axis())));
  const std::string each = let("ivec4", fmt::format("{} + lanes * {}", address, step));
  return let(type, fmt::format("{}({})", type, join(iota(kLanes), ", ", [&](int64_t lane) {
                                 return element(operand, fmt::format("{}[{}]", each, lane));
                               })));
}

void ShaderWriter::store_element(const std::string& address, const std::string& value) {
  if (kernel_.operands[kOutputOperand].dtype == DType::f32)
    return line("{} = {};", element(kOutputOperand, address), value);
  // Other invocations write the word's other bytes.
  const std::string word = fmt::format("words{}[{} >> 2]", places_[kOutputOperand].binding, address);
  line("atomicAnd({}, ~(255u << ({} & 3) * 8));", word, address);
  line("atomicOr({}, uint({}) << ({} & 3) * 8);", word, value, address);
}

void ShaderWriter::store(const std::string& value) {
  const std::string first = address(kOutputOperand, kernel_.rank());
  if (has_whole_vectors(kOutputOperand)) return line("{} = {};", vector(kOutputOperand, first), value);
  const int64_t step = stride(kOutputOperand, last_axis());
  const int64_t length = extent(last_axis());
  for (int64_t lane = 0; lane < (step == 0 ? 1 : std::min(length, kLanes)); ++lane) {
    const bool always_exists = lane < (length - 1) % kLanes + 1;
    line("{}{{", always_exists ? "" : fmt::format("if (i{} < {}) ", last_axis(), length - lane));
    store_element(let("int", fmt::format("{} + {}", first, lane * step)), fmt::format("{}[{}]", value, lane));
    line("}}");
  }
}

Shader ShaderWriter::finish(int64_t groups, int64_t group_size) && {
  std::string text = fmt::format(
      "#version 450\nlayout(local_size_x = {}) in;\nlayout(push_constant) uniform Starts {{ int start[{}]; }};\n",
      group_size, runtime::vulkan::kPushedOffsets);
  std::set<int> bindings;
  for (const Place& place : places_) bindings.insert(place.binding);
  for (const int binding : bindings) {
    for (const auto& [type, name] : {std::pair("float", "floats"), {"vec4", "vectors"}, {"uint", "words"}}) {
      text += fmt::format("layout(std430, binding = {0}) {1}buffer As_{3}{0} {{ {2} {3}{0}[]; }};\n", binding,
                          binding == places_[kOutputOperand].binding ? "" : "readonly ", type, name);
    }
  }
  text += fmt::format(
      "{}{}void main() {{\n"
      "int group = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);\n"
      "int local = int(gl_LocalInvocationID.x);\n"
      "if (group >= {}) return;\n{}}}\n",
      shared_, math_functions(), groups, body_);
  return {std::move(text), groups};
}

}  // namespace kiln::vulkan
