#include <algorithm>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/onnx/branches.h"
#include "import/onnx/element_types.h"
#include "import/onnx/handlers.h"
#include "import/onnx/iteration.h"
#include "import/onnx/lowerings.h"
#include "import/onnx/sequences.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

Value as_condition(Builder& b, const Item& item) {
  const Value value = as_tensor(item, "condition");
  const Dim size = element_count(b.shape(value));
  require(b.dtype(value) == DType::boolean && (size == 1 || !size.is_constant()),
          "its condition must be one boolean, but is {}", to_string(b.type(value)));
  return b.reshape(value, {});
}

Items translate_if(Site& site) {
  const auto path = [&](std::string_view name) -> Branch {
    return [&site, &graph = site.attributes.graph(name)](Builder& b, const Items& captured) {
      return site.run(b, graph, {}, captured);
    };
  };
  return choose(site, site.translator, as_condition(site, site.inputs[0]), site.captures.items, path("then_branch"),
                path("else_branch"));
}

/// Some exporters declare a loop's counter and condition as vectors.
Value as_declared(Builder& b, Value scalar, const ValueInfoProto& input) {
  return input.type.shape && input.type.shape->size() == 1 ? b.reshape(scalar, {1}) : scalar;
}

Items translate_loop(Site& site) {
  const GraphProto& body = site.attributes.graph("body");
  Items carried = site.inputs;
  carried.resize(std::max<size_t>(carried.size(), 2));
  take_first(carried, 2);
  require(body.inputs.size() == carried.size() + 2 && body.outputs.size() > carried.size(),
          "its body's inputs and outputs do not suit the {} that it carries; export the model again",
          counted(carried.size(), "value"));
  const auto pass = [&](Builder& b, Value index, const Items& current, const Items& captured) -> PassResults {
    const Items counters = {as_declared(b, index, body.inputs[0]),
                            as_declared(b, b.scalar(DType::boolean, 1), body.inputs[1])};
    Items results = site.run(b, body, joined(counters, current), captured);
    if (any_missing(results)) return {results};
    const Value goes_on = as_condition(b, take_first(results, 1)[0]);
    Items next = take_first(results, current.size());
    return {std::move(next), results, goes_on};
  };
  return iterate(site, site.translator,
                 {site.has_input(0) ? std::optional(site.count(0, "trip count")) : std::nullopt,
                  site.has_input(1) ? std::optional(as_condition(site, site.inputs[1])) : std::nullopt, carried,
                  site.captures.items, pass});
}

Value reversed_if(bool reverses, Builder& b, Value x) { return reverses ? slice_axis(b, x, 0, {}, {}, -1) : x; }

/// One of Scan's lists, which has an entry for each scanned input or output.
Ints scan_attribute(Site& site, std::string_view name, size_t count) {
  Ints values = site.attributes.integers(name, Ints(count, 0));
  require(values.size() == count, "its {} must have {} entries, not {}; export the model again", name, count,
          values.size());
  return values;
}

/// The extent of the tensors' first axis, on which they must agree.
Dim common_length(Builder& b, const Items& tensors) {
  Shape lengths;
  for (const Item& item : tensors) {
    const Value x = as_tensor(item, "scan input");
    require(b.rank(x) > 0, "a scalar cannot be scanned");
    lengths.push_back(b.shape(x)[0]);
  }
  require_equal(b, lengths, Shape(lengths.size(), lengths[0]), "its scanned inputs differ in length");
  return lengths[0];
}

/// Runs `body` on the slices of `scanned` along their first axis.
template <class Body>
Items scan(Builder& b, Site& site, const Items& state, const Items& scanned, const Items& captured, const Body& body) {
  const auto pass = [&](Builder& inner, Value index, const Items& current, Items fixed) -> PassResults {
    Items slices = take_first(fixed, scanned.size());
    for (Item& slice : slices) slice = inner.gather(std::get<Value>(slice), index, 0);
    Items results = body(inner, joined(current, slices), fixed);
    if (results.empty() || any_missing(results)) return {{Missing{}}};
    Items next = take_first(results, current.size());
    return {std::move(next), results};
  };
  const Value length = scalar_of(b, common_length(b, scanned), DType::i64);
  return iterate(b, site.translator, {length, {}, state, joined(scanned, captured), pass});
}

Items translate_scan(Site& site) {
  const GraphProto& graph = site.attributes.graph("body");
  const auto body = [&](Builder& b, const Items& arguments, const Items& captured) {
    return site.run(b, graph, arguments, captured);
  };
  const bool has_batch = site.node.opset < 9;
  Items inputs = site.inputs;
  if (has_batch && !std::holds_alternative<Absent>(take_first(inputs, 1)[0]))
    unsupported("its sequence_lens is not supported; export the model with opset 9 or later");
  const auto scanned_count = static_cast<size_t>(site.attributes.integer("num_scan_inputs"));
  require(scanned_count > 0 && scanned_count <= inputs.size() && inputs.size() - scanned_count <= graph.outputs.size(),
          "its num_scan_inputs does not suit its inputs and its body; export the model again");
  const size_t state_count = inputs.size() - scanned_count;
  const size_t stacked_count = graph.outputs.size() - state_count;
  const Ints backwards = scan_attribute(site, has_batch ? "directions" : "scan_input_directions", scanned_count);
  const Ints axes = has_batch ? Ints(scanned_count) : scan_attribute(site, "scan_input_axes", scanned_count);

  const auto scan_one = [&](Builder& b, Items scanned, const Items& captured) {
    const Items state = take_first(scanned, state_count);
    for (size_t i = 0; i < scanned_count; ++i) {
      const Value x = as_tensor(scanned[i], "scan input");
      scanned[i] = reversed_if(backwards[i] != 0, b, move_axis(b, x, normalize_axis(axes[i], b.rank(x)), 0));
    }
    return scan(b, site, state, scanned, captured, body);
  };
  if (has_batch) return scan(site, site, {}, inputs, site.captures.items, scan_one);

  const Ints prepends = scan_attribute(site, "scan_output_directions", stacked_count);
  const Ints output_axes = scan_attribute(site, "scan_output_axes", stacked_count);
  Items results = scan_one(site, inputs, site.captures.items);
  for (size_t i = 0; state_count + i < results.size(); ++i) {
    const Value x = reversed_if(prepends[i] != 0, site, std::get<Value>(results[state_count + i]));
    results[state_count + i] = move_axis(site, x, 0, normalize_axis(output_axes[i], site.rank(x)));
  }
  return results;
}

Items translate_sequence_map(Site& site) {
  const GraphProto& body = site.attributes.graph("body");
  const auto apply = [&](Builder& b, Value index, const Items& inputs, const Items& captured) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (is_sequence(argument)) argument = element_at(b, argument, index);
    }
    return site.run(b, body, arguments, captured);
  };
  const Dim length = length_of(site, site.inputs[0]);
  for (const Item& input : site.inputs) {
    if (is_sequence(input)) require_equal(site, {length_of(site, input)}, {length}, "its sequences differ in length");
  }
  Items empty;
  for (const ValueInfoProto& output : body.outputs)
    empty.emplace_back(Sequence{find_dtype(output.type.element_type).value_or(DType::f32)});
  const auto pass = [&](Builder& b, Value index, Items sequences, Items fixed) -> PassResults {
    const Items inputs = take_first(fixed, site.inputs.size());
    const Items results = apply(b, index, inputs, fixed);
    if (any_missing(results)) return {results};
    for (size_t i = 0; i < results.size(); ++i)
      sequences[i] = appended(b, sequences[i], as_tensor(results[i], "result"));
    return {sequences};
  };
  if (length == 0) return empty;
  return iterate(site, site.translator,
                 {scalar_of(site, length, DType::i64), {}, empty, joined(site.inputs, site.captures.items), pass});
}

constexpr Handler kHandlers[] = {
    {"If", 1, 1, translate_if},
    {"Loop", 0, kAnyNumber, translate_loop},
    {"Scan", 1, kAnyNumber, translate_scan},
    {"SequenceMap", 1, kAnyNumber, translate_sequence_map},
};

}  // namespace

std::span<const Handler> control_handlers() { return kHandlers; }

}  // namespace kiln::onnx
