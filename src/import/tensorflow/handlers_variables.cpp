// Resource variables, and TensorFlow 1's, whose operators differ only in that they also return the variable.
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/scatter.h"
#include "import/tensorflow/lowerings.h"
#include "import/tensorflow/translator.h"

namespace kiln::tensorflow {
namespace {

/// The translator has made sure that the variable has a value.
Operand current(Site& site) {
  site.attributes.ignore({"dtype", "use_locking", "validate_shape", "validate_indices"});
  return std::get<Operand>(site.translator.variables().read(site, site.handle(0)));
}

Items store(Site& site, Value value) {
  site.translator.variables().write(site, site.handle(0), value);
  return {site.handle(0)};
}

/// Runs a plain operator, with those of the site's attributes that are named.
Operand apply_plain(Site& site, std::string op, Operands operands,
                    std::initializer_list<std::string_view> shared = {}) {
  NodeDef node{site.step.node->name, std::move(op)};
  site.attributes.ignore(shared);
  for (const auto& attribute : site.step.node->attributes) {
    if (is_one_of(attribute.first, shared)) node.attributes.insert(attribute);
  }
  return lower_operation(site, node, std::move(operands)).at(0);
}

Items declare(Site& site) {
  site.attributes.ignore({"dtype", "shape", "container", "shared_name", "debug_name", "allowed_devices"});
  return {Handle{site.translator.variables().find(site.step), site.op() != "VarHandleOp"}};
}

Items read(Site& site) { return {current(site)}; }

Items is_initialized(Site& site) {
  current(site);
  return {Operand{site.scalar(DType::boolean, 1)}};
}

Items shape(Site& site) { return {apply_plain(site, "Shape", {current(site)}, {"out_type"})}; }

Items gather(Site& site) {
  const int64_t batch_axes = site.attributes.integer("batch_dims", 0);
  const int64_t axis = batch_axes < 0 ? batch_axes + site.rank(site.tensor(1)) : batch_axes;
  const Operand axis_operand{site.scalar(DType::i32, static_cast<double>(axis))};
  return {apply_plain(site, "GatherV2", {current(site), site.operand(1), axis_operand}, {"batch_dims"})};
}

Items gather_nd(Site& site) {
  return {apply_plain(site, "GatherNd", {current(site), site.operand(1)}, {"bad_indices_policy"})};
}

Items assign(Site& site) {
  current(site);
  return store(site, site.operand(1).value);
}

Items add(Site& site) { return store(site, apply_plain(site, "AddV2", {current(site), site.operand(1)}).value); }

Items subtract(Site& site) { return store(site, apply_plain(site, "Sub", {current(site), site.operand(1)}).value); }

/// The operator's name says whether its indices are coordinates, and what it does with the updates.
Items scatter(Site& site) {
  const auto [data, is_complex] = current(site);
  const std::string& op = site.op();
  Value indices = site.tensor(1);
  Value updates = site.operand(2).value;
  if (!site.attributes.text("bad_indices_policy", "").empty() && site.attributes.text("bad_indices_policy") == "IGNORE")
    unsupported("it ignores bad indices; leave bad_indices_policy at its default");
  if (op.find("Nd") == std::string::npos) {
    require(site.rank(data) > 0, "a scalar variable has no rows");
    Shape shape = site.shape(indices);
    shape.insert(shape.end(), site.shape(data).begin() + 1, site.shape(data).end());
    if (site.rank(updates) == (is_complex ? 1 : 0)) updates = site.broadcast(updates, shape);
    shape.resize(site.rank(indices));
    shape.emplace_back(1);
    indices = site.reshape(indices, shape);
  }
  const Update update = op.ends_with("Update")                       ? Update::replace
                        : op.ends_with("Add") || op.ends_with("Sub") ? Update::add
                        : op.ends_with("Min")                        ? Update::min
                        : op.ends_with("Max")                        ? Update::max
                                                                     : Update::mul;
  if ((update == Update::mul && is_complex) || (op.ends_with("Div") && !is_float(site.dtype(data))))
    unsupported("it is not supported for this type; gather, compute and update the rows instead");
  if (op.ends_with("Sub")) updates = site.emit(Op::neg, {updates});
  if (op.ends_with("Div")) updates = site.apply(Op::div, {site.scalar(site.dtype(updates), 1), updates});
  return store(site, scatter_nd(site, data, indices, updates, update));
}

/// Slices the elements' positions, and scatters to those.
Items assign_slice(Site& site) {
  const auto [data, is_complex] = current(site);
  const Dim width = is_complex ? 2 : 1;
  Shape shape = site.shape(data);
  if (is_complex) shape.pop_back();
  const Dim size = element_count(shape);
  site.attributes.ignore({"Index"});
  const Operand all{site.reshape(positions(site, size), shape)};
  const Value places = apply_plain(site, "StridedSlice", {all, site.operand(1), site.operand(2), site.operand(3)},
                                   {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"})
                           .value;
  Shape part = site.shape(places);
  const Dim count = element_count(part);
  if (is_complex) part.push_back(width);
  const Values operands = {site.reshape(data, {size, width}), site.reshape(places, {count}),
                           site.reshape(site.broadcast(site.operand(4).value, part), {count, width})};
  return store(site, site.reshape(site.emit(Op::scatter, operands, ScatterAttrs{}), site.shape(data)));
}

constexpr FirstInput kRead = FirstInput::read;
constexpr FirstInput kWritten = FirstInput::written;

constexpr Handler kHandlers[] = {
    {"VarHandleOp", 0, declare},
    {"Variable", 0, declare},
    {"VariableV2", 0, declare},
    {"ReadVariableOp", 1, read, kRead},
    {"VarIsInitializedOp", 1, is_initialized, kRead},
    {"IsVariableInitialized", 1, is_initialized, kRead},
    {"VariableShape", 1, shape, kRead},
    {"ResourceGather", 2, gather, kRead},
    {"ResourceGatherNd", 2, gather_nd, kRead},
    {"Assign", 2, assign, kWritten},
    {"AssignAdd", 2, add, kWritten},
    {"AssignSub", 2, subtract, kWritten},
    {"AssignVariableOp", 2, assign, kWritten},
    {"AssignAddVariableOp", 2, add, kWritten},
    {"AssignSubVariableOp", 2, subtract, kWritten},
    {"StridedSliceAssign", 5, assign_slice, kWritten},
    {"ResourceStridedSliceAssign", 5, assign_slice, kWritten},
    {"ScatterUpdate", 3, scatter, kWritten},
    {"ScatterAdd", 3, scatter, kWritten},
    {"ScatterSub", 3, scatter, kWritten},
    {"ScatterMul", 3, scatter, kWritten},
    {"ScatterDiv", 3, scatter, kWritten},
    {"ScatterMin", 3, scatter, kWritten},
    {"ScatterMax", 3, scatter, kWritten},
    {"ScatterNdUpdate", 3, scatter, kWritten},
    {"ScatterNdAdd", 3, scatter, kWritten},
    {"ScatterNdSub", 3, scatter, kWritten},
    {"ResourceScatterUpdate", 3, scatter, kWritten},
    {"ResourceScatterAdd", 3, scatter, kWritten},
    {"ResourceScatterSub", 3, scatter, kWritten},
    {"ResourceScatterMul", 3, scatter, kWritten},
    {"ResourceScatterDiv", 3, scatter, kWritten},
    {"ResourceScatterMin", 3, scatter, kWritten},
    {"ResourceScatterMax", 3, scatter, kWritten},
    {"ResourceScatterNdUpdate", 3, scatter, kWritten},
    {"ResourceScatterNdAdd", 3, scatter, kWritten},
    {"ResourceScatterNdSub", 3, scatter, kWritten},
    {"ResourceScatterNdMin", 3, scatter, kWritten},
    {"ResourceScatterNdMax", 3, scatter, kWritten},
};

}  // namespace

Handlers variable_handlers() { return kHandlers; }

}  // namespace kiln::tensorflow
