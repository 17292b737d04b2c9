#include "report/tosa_export.h"

#include "report/tosa.h"
#include "support/text.h"
#include "tosa/flatbuffer.h"
#include "tosa/mlir.h"

namespace kiln {
namespace {

void require_one_entry(Compilation& compilation) {
  const size_t count = compilation.imported().module.functions.size();
  require(count == 1, "{}: a TOSA graph has one entry, not {}; export each signature with a --signature of its own",
          compilation.name(), count);
}

std::string to_mlir(const tosa::Graph& graph, const std::vector<Source>& sources, bool elide_constants) {
  const auto location = [&](const Provenance& provenance) {
    return provenance.empty() ? std::string() : sources[provenance.back()].name;
  };
  return tosa::write_mlir(graph, {elide_constants, location});
}

}  // namespace

TosaFormat tosa_format_of(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  require(extension == ".tosa" || extension == ".mlir",
          "{}: the name must end in .tosa for a flatbuffer, or in .mlir for MLIR's text", path.string());
  return extension == ".tosa" ? TosaFormat::flatbuffer : TosaFormat::mlir;
}

TosaExport export_tosa(Compilation& compilation, const tosa::Device& device, TosaFormat format) {
  require_one_entry(compilation);
  const std::vector<Source>& sources = compilation.imported().module.sources;
  const TosaVerdict verdict = judge_tosa(compilation, device);
  Json report = describe_tosa(verdict, sources, device);
  if (!verdict.problems.empty()) {
    unsupported("{}: it is not TOSA 1.0{}:\n  {}", compilation.name(),
                device == tosa::Device() ? "" : " for this device", join(format_tosa_problems(report), "\n  "));
  }
  const auto write = [&] {
    if (format == TosaFormat::flatbuffer) return tosa::write_flatbuffer(verdict.graphs.front());
    const auto text = std::make_shared<const std::string>(to_mlir(verdict.graphs.front(), sources, false));
    return Bytes(text, std::as_bytes(std::span(*text)));
  };
  return {in_context([&] { return compilation.name(); }, write), std::move(report)};
}

std::string list_tosa(Compilation& compilation, bool elide_constants) {
  require_one_entry(compilation);
  const TosaVerdict verdict = judge_tosa(compilation, {});
  if (verdict.graphs.empty()) unsupported("{}: {}", compilation.name(), verdict.problems.front().reason);
  return to_mlir(verdict.graphs.front(), compilation.imported().module.sources, elide_constants);
}

}  // namespace kiln
