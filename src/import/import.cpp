#include "import/import.h"

#include "import/tflite/import.h"
#include "ir/text.h"

namespace kiln {
namespace {

[[noreturn]] void refuse_foreign(std::string_view content) {
  constexpr std::pair<std::string_view, std::string_view> kKnown[] = {
      {"version https://git-lfs", "this is a Git LFS pointer; fetch the model itself with `git lfs pull`"},
      {"\177ELF", "this is a compiled library or program, not a model; name the .tflite file"},
      {"\211HDF", "this is a Keras HDF5 file; convert it with tf.lite.TFLiteConverter"},
      {"PK\003\004",
       "this is a zip archive; unpack it, or if it is a .keras file convert it with tf.lite.TFLiteConverter"},
      {"\037\213", "this is a gzip archive; unpack it and name the model inside"},
  };
  require(!content.empty(), "the file is empty; export or download the model again");
  for (const auto& [magic, explanation] : kKnown) require(!content.starts_with(magic), "{}", explanation);
  fail("this is not a TFLite model (it lacks the mark TFL3); convert the model with tf.lite.TFLiteConverter");
}

}  // namespace

Imported import_model(const Bytes& content, const ImportOptions& options) {
  if (tflite::is_model(content)) return tflite::import_model(content, options);
  if (!content.text().starts_with(kTextMagic)) refuse_foreign(content.text());
  require(options.shapes.empty() && options.inputs.empty() && options.outputs.empty() && options.signature.empty(),
          "shapes, inputs, outputs and signature do not apply to IR text; edit the text instead");
  return {"kiln_ir", parse_module(content.text())};
}

}  // namespace kiln
