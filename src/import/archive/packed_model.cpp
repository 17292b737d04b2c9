#include "import/archive/packed_model.h"

#include <algorithm>
#include <array>
#include <functional>

#include "import/common/foreign_files.h"
#include "import/common/side_files.h"
#include "import/import.h"
#include "import/onnx/decode.h"
#include "support/text.h"

namespace kiln::archive {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kMostListed = 12;

std::string file_name_of(const std::string& name) { return name.substr(name.rfind('/') + 1); }
/// With its last slash.
std::string folder_of(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }
std::string extension_of(const std::string& name) { return to_lower(Path(name).extension().native()); }

bool has_model_extension(const std::string& name) {
  constexpr std::array kUsual = {".tflite", ".lite", ".onnx", ".pb", ".pbtxt", ".meta", ".tosa", ".kir"};
  return std::ranges::count(kUsual, extension_of(name)) > 0;
}

/// A SavedModel's text twin, or one of its variables or assets.
bool belongs_to_saved_model(const std::string& name, const Files& files) {
  if (file_name_of(name) == "saved_model.pbtxt") return files.contains(folder_of(name) + "saved_model.pb");
  return std::ranges::any_of(std::array{"/variables/", "/assets/", "/assets.extra/"}, [&](const char* part) {
    const size_t at = ("/" + name).rfind(part);
    return at != std::string::npos && files.contains(name.substr(0, at) + "saved_model.pb");
  });
}

template <class Predicate>
void prefer(Names& names, const Predicate& is_better) {
  if (std::ranges::any_of(names, is_better)) std::erase_if(names, std::not_fn(is_better));
}

Names likeliest_models(Names names, const Files& files) {
  std::erase_if(names, [&](const std::string& name) { return !is_model(files.at(name)); });
  // A few first bytes may mislead: a README can start with "version:", as a GraphDef can.
  prefer(names, has_model_extension);
  prefer(names, [&](const std::string& name) { return !belongs_to_saved_model(name, files); });
  // A checkpoint's graph is the one that was trained, not the one to deploy.
  prefer(names, [](const std::string& name) { return extension_of(name) != ".meta"; });
  return names;
}

template <class ToText>
std::string first_few(const Names& names, std::string_view separator, const ToText& to_text) {
  const size_t shown = std::min(names.size(), kMostListed);
  return join(std::span(names).first(shown), separator, to_text) +
         (shown < names.size() ? fmt::format("{}and {} more", separator, names.size() - shown) : "");
}

[[noreturn]] void refuse_modelless(const Names& names, const Files& files) {
  for (const std::string& name : names) refuse_archive_with(file_name_of(name));
  const auto likeliest = names.size() == 1 ? names.begin() : std::ranges::find_if(names, has_model_extension);
  if (likeliest != names.end())
    in_context([&] { return quote(*likeliest); }, [&] { refuse_foreign(files.at(*likeliest)); });
  fail(
      "the archive holds no TFLite, TensorFlow, ONNX or TOSA model{}; links and archives within it are not opened, so "
      "unpack it to reach those",
      names.empty() ? "" : ", only " + first_few(names, ", ", quote));
}

/// Every string that follows the key "location", which is how a tensor names its external data. Weights that happen
/// to look so do no harm, as the importer opens only what the model does name.
Names data_locations(std::string_view onnx) {
  constexpr std::string_view kKey = "\n\x08location\x12";
  Names locations;
  for (size_t at = onnx.find(kKey); at != std::string_view::npos; at = onnx.find(kKey)) {
    onnx.remove_prefix(at + kKey.size());
    if (onnx.size() < 2) break;
    // The length has 7 bits a byte, and no member's name needs a third.
    const auto low = static_cast<uint8_t>(onnx[0]);
    const bool is_long = low >= 0x80;
    const size_t length = is_long ? (low & 0x7fU) | static_cast<uint8_t>(onnx[1]) << 7U : low;
    const std::string_view location = onnx.substr(is_long ? 2 : 1, length);
    locations.push_back(clean_name(location));
    onnx.remove_prefix(location.size());
  }
  return locations;
}

Files companions_of(const std::string& model, const Files& files) {
  const std::string folder = folder_of(model);
  Files companions;
  if (const Bytes& content = files.at(model); onnx::is_model(content)) {
    for (const std::string& location : data_locations(content.text())) {
      if (files.contains(folder + location)) companions[location] = files.at(folder + location);
    }
    return companions;
  }
  for (const std::string& checkpoint : {folder + "variables/variables", Path(model).replace_extension().string()}) {
    for (const auto& [name, content] : files) {
      if (name.starts_with(folder) && (name == checkpoint + ".index" || name.starts_with(checkpoint + ".data-")))
        companions[name.substr(folder.size())] = content;
    }
  }
  return companions;
}

std::string without(std::string text, const std::string& part) {
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at)) text.erase(at, part.size());
  return text;
}

}  // namespace

PackedModel choose_model(const Files& files, const std::string& wanted, const Path& archive) {
  Names all;
  for (const auto& [name, content] : files) all.push_back(name);
  Names named = all;
  if (!wanted.empty()) {
    std::erase_if(named, [&](const std::string& name) { return !is_named_by(name, wanted); });
    prefer(named, [&](const std::string& name) { return name == wanted || name.starts_with(wanted + "/"); });
    if (named.empty()) {
      const Names models = likeliest_models(all, files);
      fail("the archive has no {}; {}", quote(wanted), suggest(wanted, models.empty() ? all : models));
    }
  }
  const Names models = likeliest_models(named, files);
  if (models.empty()) refuse_modelless(named, files);
  if (models.size() > 1) {
    const std::string start = archive.empty() ? "ARCHIVE" : archive.string();
    fail("the archive holds {} models; {}name one of them:\n  {}", models.size(),
         archive.empty() ? "save it as a file, and " : "",
         first_few(models, "\n  ", [&](const std::string& name) { return start + "/" + name; }));
  }
  return {file_name_of(models[0]), files.at(models[0]), companions_of(models[0], files)};
}

Imported import_packed(const PackedModel& model, const ImportOptions& options) {
  const TemporaryDirectory folder;
  // The cache knows the companions by their contents, and must not look for these copies.
  std::vector<SideFile> copies;
  const SideFileLog log(copies);
  const auto message_of = [&](const Error& error) { return without(error.what(), folder / ""); };
  try {
    for (const auto& [name, content] : model.companions) {
      std::error_code reported_by_write;
      std::filesystem::create_directories((folder / name).parent_path(), reported_by_write);
      in_context([] { return "unpacking into TMPDIR"; }, [&] { write_file(folder / name, content.text()); });
    }
    Imported imported = import_model(model.content, options, folder / model.file_name);
    for (Blocker& blocker : imported.blockers) blocker.reason = without(blocker.reason, folder / "");
    return imported;
  } catch (const Unsupported& error) {
    throw Unsupported(message_of(error));
  } catch (const Error& error) {
    throw Error(message_of(error));
  }
}

}  // namespace kiln::archive
