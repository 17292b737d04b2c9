#include "driver/model_file.h"

#include "import/archive/gzip.h"
#include "import/common/bound_inputs.h"
#include "import/common/foreign_files.h"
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
    return file.packed ? archive::import_packed(*file.packed, selection)
                       : import_model(file.content, selection, file.path);
  }
  require(selection.shapes.empty() && selection.dims.empty() && selection.inputs.empty() && selection.outputs.empty() &&
              selection.signature.empty(),
          "dims, shapes, inputs, outputs and signature do not apply to the zoo's networks; use --batch");
  return zoo::build(file.zoo_network, options.batch.value_or(1), options.dtype);
}

/// Replaces a compressed file or an archive by the model in it.
ModelFile unpacked(ModelFile file, const std::string& member = "") {
  in_context([&] { return member.empty() ? file.name : file.path.string(); },
             [&] {
               const bool compressed = archive::is_gzip(file.content);
               if (compressed) file.content = archive::gunzip(file.content);
               if (archive::is_archive(file.content) || !member.empty()) {
                 file.packed = archive::choose_model(archive::unpack(file.content), member, file.path);
                 file.content = file.packed->content;
               } else if (compressed && !is_model(file.content)) {
                 in_context([] { return "once unpacked"; }, [&] { refuse_foreign(file.content); });
               }
             });
  return file;
}

}  // namespace

ModelFile ModelFile::read(const Path& location) {
  const std::string name = location.string();
  if (std::error_code absent; name.starts_with(kZooPrefix) && !std::filesystem::exists(location, absent)) {
    const std::string network = name.substr(kZooPrefix.size());
    zoo::check_name(network);
    return {name, {}, {}, network};
  }
  const auto [path, member] = archive::locate(location);
  const Path file = find_model_file(path);
  return unpacked({name, read_file(file), file}, member);
}

ModelFile ModelFile::from_memory(std::string name, Bytes content) {
  return unpacked({std::move(name), std::move(content)});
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
