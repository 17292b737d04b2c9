#include "ir/infer_routine.h"

#include <algorithm>

#include "support/text.h"

namespace kiln {
namespace {

using Types = std::span<const Type>;

bool known_above(Dim dim, int64_t bound) { return dim.is_constant() && dim.constant() > bound; }

/// The last axis, which int32 indices must be able to count.
Dim indexed_length(const Type& type) {
  require(type.rank() > 0, "the operand must have an axis, but is {}", to_string(type));
  if (known_above(type.shape.back(), INT32_MAX))
    unsupported("the last axis of {} is too long for int32 indices; split it", to_string(type));
  return type.shape.back();
}

void require_type(const Type& type, const Type& expected, std::string_view role) {
  if (type != expected) fail("the {} must be {}, not {}", role, to_string(expected), to_string(type));
}

Shape with_last(Shape shape, Dim last) {
  shape.back() = last;
  return shape;
}

std::vector<Type> infer_top_k(Dim count, const Type& values) {
  const Dim length = indexed_length(values);
  if (known_above(count - length, 0) || known_above(0 - count, 0))
    fail("cannot take the largest {} along the last axis of {}", count.to_string(), to_string(values));
  const Shape shape = with_last(values.shape, count);
  return {{values.dtype, shape}, {DType::i32, shape}};
}

Type infer_scatter(Update update, const Type& data, const Type& indices, const Type& updates) {
  require(data.rank() == 2 && indices.rank() == 1, "scatter takes a matrix and a vector, not {} and {}",
          to_string(data), to_string(indices));
  require_type(indices, {DType::i32, indices.shape}, "indices");
  require_type(updates, {data.dtype, {indices.shape[0], data.shape[1]}}, "updates");
  if (data.dtype == DType::boolean && (update == Update::add || update == Update::mul))
    unsupported("bool values cannot be added or multiplied; cast them to integers first");
  return data;
}

std::vector<Type> infer_suppression(Dim count, Types operands) {
  const DType dtype = operands[0].dtype;
  const Type& scores = operands[1];
  indexed_length(scores);
  require_type(scores, {dtype, scores.shape}, "scores");
  Shape boxes = scores.shape;
  boxes.emplace_back(4);
  require_type(operands[0], {dtype, boxes}, "boxes");
  require_type(operands[2], {dtype}, "overlap limit");
  require_type(operands[3], {dtype}, "score limit");
  require_type(operands[4], {dtype}, "sigma");
  require(!known_above(0 - count, 0) && !known_above(count, INT32_MAX), "cannot keep {} boxes", count.to_string());
  const Shape shape = with_last(scores.shape, count);
  return {{DType::i32, shape}, {dtype, shape}, {DType::i32, {shape.begin(), shape.end() - 1}}};
}

std::vector<Type> infer_custom(const CustomAttrs& custom, Types operands) {
  require(is_custom_function_name(custom.function), "{} cannot be the name of a C function", quote(custom.function));
  require(!custom.results.empty() && std::ranges::none_of(custom.results, &Type::is_list),
          "a custom operator must have at least one output, and no lists");
  require(!operands.empty(), "a custom operator's last operand must hold its scales and zero points");
  const int64_t ports = std::ssize(operands) - 1 + std::ssize(custom.results);
  require_type(operands.back(), {DType::f64, {ports, 2}}, "scales and zero points");
  return custom.results;
}

}  // namespace

bool is_custom_function_name(std::string_view name) {
  return !name.empty() && to_identifier(name) == name && !name.starts_with("kiln_");
}

std::vector<Type> infer_routine(const Node& node, Types operands) {
  switch (node.op) {
    case Op::cumulative_sum: {
      const int64_t axis = node.attrs<AxisAttrs>().axis;
      require(axis >= 0 && axis < operands[0].rank(), "axis {} is outside {}", axis, to_string(operands[0]));
      return {operands[0]};
    }
    case Op::top_k: return infer_top_k(node.attrs<CountAttrs>().count, operands[0]);
    case Op::scatter: return {infer_scatter(node.attrs<ScatterAttrs>().update, operands[0], operands[1], operands[2])};
    case Op::fft:
      indexed_length(operands[0]);
      require_type(operands[1], operands[0], "imaginary part");
      return {operands[0], operands[0]};
    case Op::suppress_boxes: return infer_suppression(node.attrs<CountAttrs>().count, operands);
    case Op::require: require(operands[0].dtype == DType::boolean, "the condition must be boolean"); return {};
    case Op::custom: return infer_custom(node.attrs<CustomAttrs>(), operands);
    case Op::offload: return node.attrs<CustomAttrs>().results;
    default: internal_error("not a routine");
  }
}

}  // namespace kiln
