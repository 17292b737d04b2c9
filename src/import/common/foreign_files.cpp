#include "import/common/foreign_files.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kExportKeras =
    "convert it to a SavedModel with keras.models.load_model(FILE).export(FOLDER), and name that folder";
constexpr std::string_view kExportTorch = "convert the model with torch.onnx.export, and name the .onnx file";

constexpr std::pair<std::string_view, std::string_view> kOtherPackers[] = {
    {"BZh", "bzip2"}, {"\3757zXZ", "xz"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"7z\xbc\xaf", "7-Zip"}, {"Rar!", "RAR"}};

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
  require(!text.starts_with("PK\003\004") && !text.starts_with("\037\213"),
          "this is an archive within an archive; unpack the outer one");
  for (const auto& [mark, packer] : kOtherPackers)
    require(!text.starts_with(mark), "this is packed with {}; unpack it and name the model inside", packer);
  require(!text.starts_with("\x80\x02\x8a\x0a"), "this is a PyTorch file; {}", kExportTorch);
  require(!text.starts_with("\x93NUMPY") && !text.starts_with("\x89PNG") && !text.starts_with("\xff\xd8\xff"),
          "this is an array or a picture, not a model; name the model, and give this file with --input");
  const std::string start = to_lower(text.substr(0, 256));
  require(start.find("<!doctype html") == std::string::npos && start.find("<html") == std::string::npos,
          "this is a web page; download the model's own file, not the page that shows it");
  fail(
      "this is not a TFLite model (it lacks the mark TFL3), nor an ONNX model, nor a TensorFlow GraphDef or "
      "SavedModel, "
      "nor a .tosa file; convert the model to one of these, or download it again");
}

void refuse_archive_with(std::string_view file_name) {
  require(!file_name.starts_with("model.weights."), "this is a .keras file; {}", kExportKeras);
  require(file_name != "data.pkl", "this is a PyTorch file; {}", kExportTorch);
}

void refuse_folder(const Path& folder) {
  std::error_code absent;
  require(!std::filesystem::exists(folder / "model.weights.h5", absent), "{}: this is an unpacked .keras file; {}",
          folder.string(), kExportKeras);
  // TensorFlow Serving keeps each version in a folder of its own.
  std::vector<std::string> inner;
  for (std::filesystem::directory_iterator entry(folder, absent), end; entry != end; entry.increment(absent)) {
    if (std::filesystem::exists(entry->path() / "saved_model.pb", absent)) inner.push_back(entry->path());
  }
  require(inner.empty(), "{}: this folder holds a SavedModel further down; name its own folder, such as {}",
          folder.string(), inner.empty() ? "" : quote(std::ranges::max(inner)));
  fail("{}: this is a folder; name a file, or the folder of a SavedModel, which holds saved_model.pb", folder.string());
}

}  // namespace kiln
