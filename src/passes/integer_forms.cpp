#include "passes/integer_forms.h"

#include "support/text.h"

namespace kiln {
namespace {

/// Names from a model hold no control characters.
constexpr std::string_view kOffsetMark = "\tminus ";

}  // namespace

Value change_form(Builder& b, Value x, Form from, Form to) {
  if (from == to) return x;
  // int16 holds every form, and is the narrowest that does.
  const DType wide = size_of(from.dtype) > 2 || size_of(to.dtype) > 2 ? DType::i32 : DType::i16;
  return b.cast(b.apply(Op::add, b.cast(x, wide), static_cast<double>(from.offset - to.offset)), to.dtype);
}

std::optional<FormChange> match_form_change(const Graph& graph, const Node& node) {
  if (node.outputs.size() != 1) return std::nullopt;
  const DType dtype = graph.type(node.output()).dtype;
  const Node* add = node.op == Op::cast && size_of(dtype) == 1 ? graph.producer(node.inputs[0]) : &node;
  if (add == nullptr || add->op != Op::add || graph.type(add->output()).dtype != DType::i16) return std::nullopt;
  const Node* widen = graph.producer(add->inputs[0], Op::cast);
  const Tensor* addend = graph.constant(add->inputs[1]);
  if (widen == nullptr || addend == nullptr || addend->size() != 1 || !is_integer(dtype)) return std::nullopt;

  const DType source = graph.type(widen->inputs[0]).dtype;
  const auto shift = static_cast<double>(addend->integer(0));
  const bool fits = lowest_of(source) + shift >= lowest_of(dtype) && highest_of(source) + shift <= highest_of(dtype);
  if ((source != DType::i8 && source != DType::u8) || !fits) return std::nullopt;
  return FormChange{widen->inputs[0], {dtype, -addend->integer(0)}};
}

std::string offset_name(const std::string& name, int64_t offset) {
  return name.empty() ? name : fmt::format("{}{}{}", name, kOffsetMark, offset);
}

std::pair<std::string, int64_t> split_offset_name(const std::string& name) {
  const size_t mark = name.rfind(kOffsetMark);
  if (mark == std::string::npos) return {name, 0};
  return {name.substr(0, mark), parse_integer(name.substr(mark + kOffsetMark.size())).value_or(0)};
}

}  // namespace kiln
