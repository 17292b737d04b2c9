#include "driver/model_file.h"

#include "import/common/bound_inputs.h"
#include "import/import.h"
#include "import/zoo/zoo.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kZooPrefix = "zoo:";

Imported translate(const ModelFile& file, const CompileOptions& options, const ImportOptions& selection) {
  if (file.zoo_network.empty()) {
    require(!options.batch && options.dtype.empty(),
            "batch and dtype apply only to the zoo's networks; give this model a batch size with --dim or --shape");
    return import_model(file.content, selection, file.path);
  }
  require(selection.shapes.empty() && selection.dims.empty() && selection.inputs.empty() && selection.outputs.empty() &&
              selection.signature.empty(),
          "dims, shapes, inputs, outputs and signature do not apply to the zoo's networks; use --batch");
  return zoo::build(file.zoo_network, options.batch.value_or(1), options.dtype);
}

}  // namespace

ModelFile ModelFile::read(const Path& location) {
  const std::string name = location.string();
  if (std::error_code absent; name.starts_with(kZooPrefix) && !std::filesystem::exists(location, absent)) {
    const std::string network = name.substr(kZooPrefix.size());
    zoo::check_name(network);
    return {name, {}, {}, network};
  }
  const Path file = find_model_file(location);
  return {name, read_file(file), file};
}

Imported import_file(const ModelFile& file, const CompileOptions& options) {
  ImportOptions selection = options.selection;
  selection.static_only = options.executor == "static";
  for (const auto& [input, output] : options.states)
    require(!selection.constants.contains(input), "the input {} is both a constant and state; choose one",
            quote(input));
  Imported model = translate(file, options, selection);

  // ONNX's importer binds constants itself, since they may decide ranks and branches.
  if (model.format != "onnx") {
    const DimBindings settled = dims_of_constants(model.module, selection.constants);
    for (const auto& [name, extent] : settled) selection.dims[name] = {extent, extent};
    if (!settled.empty()) model = translate(file, options, selection);
    bind_constants(model.module, selection.constants);
  }
  // Stand-ins need not have the types that state would have.
  if (model.blockers.empty()) keep_states(model.module, options.states);
  return model;
}

}  // namespace kiln
