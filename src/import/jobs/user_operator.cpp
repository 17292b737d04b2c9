// Operators that users write in the IR's text form.
#include <algorithm>

#include "import/common/bound_inputs.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/jobs/operators.h"
#include "ir/text.h"
#include "support/text.h"

namespace kiln::jobs {
namespace {

/// Copies a function into a kernel, with the kernel's dimensions in place of the function's symbols.
class Inliner {
 public:
  explicit Inliner(Builder& kernel) : kernel_(kernel) {}

  Values call(const Module& module, const Function& function, Values arguments) {
    const std::vector<Type> formal = function.body.types(function.body.inputs());
    for (size_t i = 0; i < formal.size(); ++i) {
      const Type& actual = kernel_.type(arguments[i]);
      // A scalar travels as [1].
      if (formal[i].shape.empty() && actual.shape == Shape{1}) arguments[i] = kernel_.reshape(arguments[i], {});
      if (actual.dtype != formal[i].dtype || !may_agree(kernel_.shape(arguments[i]), formal[i].shape)) {
        unsupported("its input {} is {}, not {}", quote(function.inputs[i].name), to_string(formal[i]),
                    to_string(actual));
      }
      for (size_t axis = 0; axis < formal[i].shape.size(); ++axis) {
        if (const auto symbol = formal[i].shape[axis].as_symbol()) dims_.emplace(*symbol, actual.shape[axis]);
      }
    }
    for (const auto& [name, low, high] : module.dims) {
      const auto bound = dims_.find(name);
      if (bound == dims_.end()) continue;
      require_not_negative(kernel_, {bound->second - low, high - bound->second},
                           fmt::format("the dimension {} must be from {} to {}", name, low, high));
    }
    for (size_t i = 0; i < formal.size(); ++i) {
      Shape shape = formal[i].shape;
      substitute(shape);
      arguments[i] = kernel_.ensure_shape(arguments[i], shape);
    }
    return copy(kernel_, function.body, arguments);
  }

 private:
  Values copy(Builder& b, const Graph& graph, const Values& arguments) {
    Values copies(graph.value_count());
    const auto copied = [&](Values values) {
      for (Value& value : values) value = copies[value.id];
      return values;
    };
    for (size_t i = 0; i < arguments.size(); ++i) copies[graph.inputs()[i].id] = arguments[i];
    for (const Node& node : graph.nodes()) {
      Attributes attributes = node.attributes;
      const auto visit_field = [&](std::string_view /*name*/, auto& field) { substitute(field); };
      std::visit([&]<class Attrs>(Attrs& held) { Attrs::fields(held, visit_field); }, attributes);
      std::vector<Graph> regions;
      for (const Graph& region : node.regions) regions.push_back(copy_region(b, region));
      const Values results = b.emit_all(node.op, copied(node.inputs), std::move(attributes), std::move(regions));
      for (size_t i = 0; i < results.size(); ++i) copies[node.outputs[i].id] = results[i];
    }
    return copied(graph.outputs());
  }

  Graph copy_region(Builder& outer, const Graph& region) {
    Graph result = outer.graph().new_region();
    for (Type type : region.types(region.inputs())) {
      substitute(type);
      result.add_input(type);
    }
    Builder b(result);
    b.set_provenance(outer.provenance());
    result.set_outputs(copy(b, region, result.inputs()));
    return result;
  }

  Dim substituted(const Dim::Atom& atom) {
    if (atom.kind == Dim::Atom::Kind::symbol) {
      // One that no input has is bound within the function, and must not clash with another copy's.
      if (!dims_.contains(atom.text)) dims_.emplace(atom.text, kernel_.graph().fresh_symbol());
      return dims_.at(atom.text);
    }
    const Dim left = substituted(atom.left);
    const Dim right = substituted(atom.right);
    if (atom.kind == Dim::Atom::Kind::floor_div) return floor_div(left, right);
    if (atom.kind == Dim::Atom::Kind::either) return either(left, right);
    return atom.kind == Dim::Atom::Kind::max ? max(left, right) : min(left, right);
  }

  Dim substituted(Dim dim) {
    Dim sum = 0;
    for (const Dim::Term& term : dim.terms()) {
      Dim product = term.coefficient;
      for (const Dim::Atom& factor : term.factors) product = product * substituted(factor);
      sum = sum + product;
    }
    return sum;
  }

  template <class Field>
  void substitute(Field& field) {
    if constexpr (std::is_same_v<Field, Dim>) {
      field = substituted(field);
    } else if constexpr (std::is_same_v<Field, Type>) {
      substitute(field.shape);
    } else if constexpr (std::is_same_v<Field, Shape> || std::is_same_v<Field, std::vector<Type>>) {
      for (auto& part : field) substitute(part);
    }
  }

  Builder& kernel_;
  std::map<std::string, Dim> dims_;
};

Value attribute_as_input(const Call& call, const std::string& name, const Type& type) {
  const Attribute& given = call.attribute(name);
  require(!given.text, "the attribute {} must hold numbers", quote(name));
  const bool fills_it = element_count(type.shape) == std::ssize(given.numbers);
  const Ints extents = fills_it && is_static(type.shape) ? type.extents() : Ints{std::ssize(given.numbers)};
  const Tensor value = Tensor::of_reals(DType::f64, extents, given.numbers);
  return call.builder().constant(fit_constant(name, value, type.dtype, type.shape));
}

Values lower_module(Builder& b, const Module& module, const Entry& entry, std::vector<std::optional<Value>> operands,
                    const Warn& warn) {
  if (!module.state.empty()) unsupported("an operator cannot have state; make it an input and an output");
  const auto named = std::ranges::find(module.functions, entry.function, &Function::name);
  require(named != module.functions.end() || module.functions.size() == 1, "none of its functions is named {}",
          quote(entry.function));
  const Function& function = named == module.functions.end() ? module.functions[0] : *named;

  std::erase(operands, std::nullopt);
  require(operands.size() <= function.inputs.size(), "it takes {}, not {}", counted(function.inputs.size(), "input"),
          operands.size());
  std::vector<std::string> attributes;
  for (size_t i = operands.size(); i < function.inputs.size(); ++i) attributes.push_back(function.inputs[i].name);
  const Call call(b, entry, std::move(operands), attributes, warn);
  Values arguments = call.operands();
  for (const std::string& name : attributes)
    arguments.push_back(attribute_as_input(call, name, function.body.type(function.body.inputs()[arguments.size()])));
  return Inliner(b).call(module, function, arguments);
}

}  // namespace

Values lower_user_operator(Builder& b, const Entry& entry, std::vector<std::optional<Value>> operands,
                           const Warn& warn) {
  const Bytes text = read_file(entry.file);
  return in_context([&] { return printable(entry.file.string()); },
                    [&] {
                      if (!text.text().starts_with(kTextMagic))
                        unsupported("Python is never run; write the operator in the IR's text form");
                      return lower_module(b, parse_module(text.text()), entry, std::move(operands), warn);
                    });
}

}  // namespace kiln::jobs
