#include "import/import.h"

#include "import/common/foreign_files.h"
#include "import/onnx/decode.h"
#include "import/onnx/import.h"
#include "import/tensorflow/import.h"
#include "import/tensorflow/reader.h"
#include "import/tflite/import.h"
#include "import/tosa/import.h"
#include "ir/text.h"
#include "tosa/flatbuffer.h"

namespace kiln {
namespace {

/// Windows' editors put a byte order mark before a model in text. No binary format starts so.
Bytes without_mark(const Bytes& file) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return file.text().starts_with(kMark) ? file.slice(kMark.size(), file.size() - kMark.size()) : file;
}

}  // namespace

Path find_model_file(const Path& path) {
  std::error_code absent;
  if (!std::filesystem::is_directory(path, absent)) return path;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (std::filesystem::exists(path / name, absent)) return path / name;
  }
  refuse_folder(path);
}

bool is_model(const Bytes& file) {
  const Bytes content = without_mark(file);
  return tflite::is_model(content) || tosa::is_flatbuffer(content) || tensorflow::is_model(content) ||
         onnx::is_model(content) || content.text().starts_with(kTextMagic);
}

Imported import_model(const Bytes& file, const ImportOptions& options, const Path& path) {
  const Bytes content = without_mark(file);
  if (tflite::is_model(content)) return tflite::import_model(content, options);
  if (tosa::is_flatbuffer(content)) return tosa::import_model(content, options);
  if (tensorflow::is_model(content)) return tensorflow::import_model(tensorflow::read_model(content, path), options);
  if (onnx::is_model(content)) return onnx::import_model(onnx::decode_model(content, path), options);
  if (!content.text().starts_with(kTextMagic)) refuse_foreign(content);
  require(options.shapes.empty() && options.dims.empty() && options.inputs.empty() && options.outputs.empty() &&
              options.signature.empty(),
          "dims, shapes, inputs, outputs and signature do not apply to IR text; edit the text instead");
  return {"kiln_ir", parse_module(content.text())};
}

}  // namespace kiln
