#include "import/common/input_shapes.h"

#include <algorithm>

#include "support/text.h"

namespace kiln {
namespace {

bool is_declared(const Module& module, const std::string& name) {
  return std::ranges::count(module.dims, name, &NamedDim::name) > 0;
}

}  // namespace

Shape declare_input_shape(Module& module, const ImportOptions& options, std::string_view input, Shape shape) {
  if (input.ends_with(":0")) input.remove_suffix(2);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) {
      std::string name = to_identifier(fmt::format("{}_{}", input, axis));
      if (name.starts_with('_')) name.insert(0, "input");
      // Two inputs' names may differ only in what an identifier cannot hold.
      while (is_declared(module, name)) name += '_';
      shape[axis] = Dim::symbol(name);
    }
    const std::optional<std::string> name = shape[axis].as_symbol();
    if (!name) continue;
    require(!name->starts_with('_'), "the dimension {} must start with a letter", quote(*name));
    NamedDim dim{*name};
    if (const auto given = options.dims.find(*name); given != options.dims.end()) {
      std::tie(dim.low, dim.high) = given->second;
      require(dim.low >= 0 && dim.low <= dim.high && dim.high <= kLargestSymbol,
              "the dimension {} cannot be {}..{}; give ascending numbers from 0 to {}", *name, dim.low, dim.high,
              kLargestSymbol);
      if (dim.low == dim.high) shape[axis] = dim.low;
    }
    if (!is_declared(module, *name)) module.dims.push_back(dim);
  }
  return shape;
}

void check_dims_are_declared(const Module& module, const ImportOptions& options) {
  std::vector<std::string> names;
  for (const NamedDim& dim : module.dims) names.push_back(dim.name);
  for (const auto& [name, bounds] : options.dims) {
    if (is_declared(module, name)) continue;
    fail("no input has a dimension named {}; {}", quote(name),
         names.empty() ? fmt::format("name one with --shape INPUT=1,{},...", printable(name)) : suggest(name, names));
  }
}

}  // namespace kiln
