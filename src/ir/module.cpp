#include "ir/module.h"

#include "support/text.h"

namespace kiln {

std::string describe(const Source& source) {
  if (source.name.empty()) return fmt::format("node {} ({})", source.index, printable(source.op));
  return fmt::format("node {} ({} {})", source.index, printable(source.op), quote(source.name));
}

std::string describe(const std::vector<Source>& sources, const Provenance& provenance, std::string_view fallback) {
  if (provenance.empty()) return std::string(fallback);
  return join(provenance, " + ", [&](int64_t index) { return describe(sources.at(index)); });
}

}  // namespace kiln
