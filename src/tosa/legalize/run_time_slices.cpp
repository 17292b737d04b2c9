#include <ranges>

#include "ir/symbols.h"
#include "passes/rewriter.h"
#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

/// Works dimensions out again from the tensors that their symbols were bound to, as int32 vectors of one element.
class DimValues {
 public:
  explicit DimValues(Builder& b) : b_(b) {}

  /// Whether this graph binds all of their symbols itself.
  bool find_symbols(const Shape& dims) {
    Symbols wanted;
    collect_symbols(dims, wanted);
    for (const Node& node : std::views::reverse(b_.graph().nodes())) {
      if (wanted.empty()) break;
      const auto* bind = std::get_if<BindAttrs>(&node.attributes);
      for (int64_t i = 0; bind != nullptr && i < std::ssize(bind->symbols); ++i) {
        if (wanted.erase(bind->symbols[i].to_string()) > 0)
          sources_[bind->symbols[i].to_string()] = {node.inputs[0], i};
      }
    }
    return wanted.empty();
  }

  Value operator()(Dim dim) {
    Value sum = b_.filled(DType::i32, {1}, 0);
    for (const auto& [coefficient, factors] : dim.terms()) {
      Value term = b_.scalar(DType::i32, static_cast<double>(coefficient));
      for (const Dim::Atom& factor : factors) term = b_.apply(Op::mul, {term, value_of(factor)});
      sum = b_.apply(Op::add, {sum, term});
    }
    return sum;
  }

 private:
  Value value_of(const Dim::Atom& atom) {
    using Kind = Dim::Atom::Kind;
    if (atom.kind == Kind::symbol) {
      const auto [vector, index] = sources_.at(atom.text);
      return b_.cast(b_.slice(vector, 0, index, 1), DType::i32);
    }
    const Value left = (*this)(atom.left);
    const Value right = (*this)(atom.right);
    if (atom.kind == Kind::either) return b_.apply(Op::select, {b_.apply(Op::equal, left, 1), right, left});
    if (atom.kind != Kind::floor_div) return b_.apply(atom.kind == Kind::max ? Op::max : Op::min, {left, right});
    // Complementing a negative number, and then the quotient, rounds down.
    const Value sign = b_.apply(Op::shift_right, left, 31);
    return b_.apply(Op::bit_xor, {b_.apply(Op::div, {b_.apply(Op::bit_xor, {left, sign}), right}), sign});
  }

  Builder& b_;
  std::map<std::string, std::pair<Value, int64_t>> sources_;
};

std::optional<Value> gather_instead(Rewriter& r, const Node& node) {
  const auto* slice = std::get_if<SliceAttrs>(&node.attributes);
  if (slice == nullptr || is_static(slice->starts) || !is_static(slice->sizes) || !is_static(r.shape(node.inputs[0])))
    return std::nullopt;
  DimValues value_of(r);
  if (!value_of.find_symbols(slice->starts)) return std::nullopt;
  Value x = node.inputs[0];
  for (int64_t axis = 0; axis < r.rank(x); ++axis) {
    const Dim start = slice->starts[axis];
    if (start.is_constant()) {
      x = r.slice(x, axis, start, slice->sizes[axis], slice->steps[axis]);
      continue;
    }
    Ints offsets = iota(slice->sizes[axis].constant());
    for (int64_t& offset : offsets) offset *= slice->steps[axis];
    const Value steps = r.constant(Tensor::of_integers(DType::i32, {std::ssize(offsets)}, offsets));
    x = r.gather(x, r.apply(Op::add, {value_of(start), steps}), axis);
  }
  return x;
}

}  // namespace

kiln::Graph gather_run_time_slices(const kiln::Graph& graph) { return rewrite(graph, gather_instead); }

}  // namespace kiln::tosa
