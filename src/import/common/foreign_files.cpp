#include "import/common/foreign_files.h"

#include "support/error.h"

namespace kiln {
namespace {

constexpr std::string_view kExportKeras =
    "convert it to a SavedModel with keras.models.load_model(FILE).export(FOLDER), and name that folder";

}  // namespace

void refuse_lfs_pointer(const Bytes& content) {
  require(!content.text().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; fetch the model itself with `git lfs pull`");
}

void refuse_foreign(const Bytes& content) {
  const std::string_view text = content.text();
  require(!text.empty(), "the file is empty; export or download the model again");
  refuse_lfs_pointer(content);
  require(!text.starts_with("\177ELF"), "this is a compiled library or program, not a model; name the model");
  require(!text.starts_with("\211HDF"), "this is a Keras HDF5 file; {}", kExportKeras);
  if (text.starts_with("PK\003\004")) {
    require(text.find("model.weights.") == std::string_view::npos, "this is a .keras file; {}", kExportKeras);
    fail("this is a zip archive; unpack it and name the model inside, or if it is a .keras file {}", kExportKeras);
  }
  require(!text.starts_with("\037\213"), "this is a gzip archive; unpack it and name the model inside");
  fail(
      "this is not a TFLite model (it lacks the mark TFL3), nor an ONNX model, nor a TensorFlow GraphDef or "
      "SavedModel, "
      "nor a .tosa file; convert the model to one of these, or download it again");
}

void refuse_folder(const Path& folder) {
  std::error_code absent;
  require(!std::filesystem::exists(folder / "model.weights.h5", absent), "{}: this is an unpacked .keras file; {}",
          folder.string(), kExportKeras);
  fail("{}: this is a folder; name a file, or the folder of a SavedModel, which holds saved_model.pb", folder.string());
}

}  // namespace kiln
