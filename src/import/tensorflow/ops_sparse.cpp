// Sparse tensors, which are three dense ones: the coordinates [entries, rank], the values and the shape.
#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/scatter.h"
#include "import/common/selection.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

/// Input 0, with a column for each of the axes.
Value coordinates(Operation& op, size_t axes) {
  const Value indices = op.ranked(0, 2, "indices");
  return op.ensure_shape(indices, {op.shape(indices)[0], static_cast<int64_t>(axes)});
}

Value column(Builder& b, Value matrix, int64_t index) {
  return b.reshape(b.slice(matrix, 1, index, 1), {b.shape(matrix)[0]});
}

void sparse_to_dense(Operation& op) {
  op.attributes.ignore({"validate_indices"});  // Asks for a check of their order, which the answer does not need.
  const Shape shape = op.sizes(1, "shape");
  const Value indices = op.input_rank() < 2 ? op.reshape(op.input(), {element_count(op.input_shape()), 1})
                                            : coordinates(op, shape.size());
  const Value background = op.broadcast(op.single(3, "default value"), shape);
  op.give(scatter_nd(op, background, indices, op.broadcast(op.input(2), {op.shape(indices)[0]}), Update::replace));
}

void sparse_plus_dense(Operation& op) {
  const Shape shape = op.sizes(2, "shape");
  op.give(scatter_nd(op, op.ensure_shape(op.input(3), shape), coordinates(op, shape.size()), op.input(1), Update::add));
}

void sparse_times_dense(Operation& op) {
  const Shape shape = op.sizes(2, "shape");
  require(shape.size() == 2, "its sparse factor must be a matrix, not {}", to_string(shape));
  const int64_t outer = op.attributes.flag("adjoint_a", false) ? 1 : 0;
  Value dense = op.ranked(3, 2, "dense factor");
  if (op.attributes.flag("adjoint_b", false)) dense = op.transpose(dense, {1, 0});
  dense = op.ensure_shape(dense, {shape[1 - outer], op.shape(dense)[1]});
  const Value indices = coordinates(op, 2);
  const Dim entries = op.shape(indices)[0];
  const Value weights = op.reshape(op.ensure_shape(op.input(1), {entries}), {entries, 1});
  const Value terms = op.apply(Op::mul, {op.gather(dense, column(op, indices, 1 - outer), 0), weights});
  const Value zeros = op.filled(op.dtype(dense), {shape[outer], op.shape(dense)[1]}, 0);
  op.give(scatter_nd(op, zeros, op.slice(indices, 1, outer, 1), terms, Update::add));
}

void fill_empty_rows(Operation& op) {
  const Shape shape = op.sizes(2, "shape");
  require(!shape.empty(), "its shape has no axes");
  const Value indices = coordinates(op, shape.size());
  const Dim entries = op.shape(indices)[0];
  const Value is_empty = scatter_nd(op, op.filled(DType::boolean, {shape[0]}, 1), op.slice(indices, 1, 0, 1),
                                    op.filled(DType::boolean, {entries}, 0), Update::replace);
  const Value empty_rows = nonzero(op, is_empty);
  const Dim added = op.shape(empty_rows)[0];
  const Value fresh = op.emit(Op::pad, {empty_rows}, PadAttrs{{0, 0}, {0, std::ssize(shape) - 1}});
  const Value all_indices = op.concat({indices, fresh}, 0);
  const Value all_values =
      op.concat({op.ensure_shape(op.input(1), {entries}), op.broadcast(op.single(3, "default value"), {added})}, 0);
  const Value keys = op.apply(Op::neg, {column(op, all_indices, 0)});
  const Value by_row = op.emit_all(Op::top_k, {keys}, CountAttrs{op.shape(keys)[0]})[1];
  op.give(op.gather(all_indices, by_row, 0));
  op.give(op.gather(all_values, by_row, 0));
  op.give(is_empty);
  op.give(op.cast(op.slice(invert_permutation(op, by_row), 0, 0, entries), DType::i64));
}

void sparse_reshape(Operation& op) {
  const Shape from = op.sizes(1, "shape");
  const Shape to = complete_shape(op, from, op.input(2));
  const Dim excess = element_count(to) - element_count(from);
  require_not_negative(op, {excess, 0 - excess},
                       fmt::format("cannot reshape {} to {}", to_string(from), to_string(to)));
  const Value indices = coordinates(op, from.size());
  Value places = op.filled(DType::i64, {op.shape(indices)[0]}, 0);
  for (int64_t axis = 0; axis < std::ssize(from); ++axis)
    places = op.apply(Op::add,
                      {op.apply(Op::mul, {places, scalar_of(op, from[axis], DType::i64)}), column(op, indices, axis)});
  op.give(unravel(op, places, to));
  op.give(vector_of(op, to, DType::i64));
}

constexpr Lowering kLowerings[] = {
    {"SparseFillEmptyRows", 4, fill_empty_rows, Takes::elements},
    {"SparseReshape", 3, sparse_reshape},
    {"SparseTensorDenseAdd", 4, sparse_plus_dense},
    {"SparseTensorDenseMatMul", 4, sparse_times_dense},
    {"SparseToDense", 4, sparse_to_dense},
};

}  // namespace

Lowerings sparse_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
