#pragma once

#include "driver/pipeline.h"
#include "support/json.h"
#include "tosa/device.h"

namespace kiln {

enum class TosaFormat : uint8_t { flatbuffer, mlir };

/// Throws unless the name ends in .tosa or .mlir.
TosaFormat tosa_format_of(const Path& path);

struct TosaExport {
  Bytes content;
  Json tosa;  ///< As in a check's report.
};

/// Throws Unsupported, with every reason, unless the model is TOSA for the device. It need not compile.
TosaExport export_tosa(Compilation& compilation, const tosa::Device& device, TosaFormat format);

/// MLIR for people to read, with the source's names as locations. What is not TOSA appears as a stand-in.
std::string list_tosa(Compilation& compilation, bool elide_constants);

}  // namespace kiln
