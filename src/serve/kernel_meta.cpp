#include "serve/kernel_meta.h"

#include <unistd.h>

#include <cerrno>

#include "codegen/digests.h"
#include "serve/reply.h"
#include "support/text.h"

namespace kiln::serve {
namespace {

/// Leaves room for lib and .so in the 255 bytes that a file's name may have.
constexpr size_t kLongestName = 249;

std::string prefix_for(const std::string& name) {
  try {
    check_library_name("lib.so", name);
    return name;
  } catch (const Error&) {
    return "kernel_" + to_identifier(name);
  }
}

Json ports_of(const Json& ports) {
  Json list = Json::array();
  for (const Json& port : ports)
    list.push_back({{"name", port["name"]}, {"dtype", port["dtype"]}, {"shape", port["shape"]}});
  return list;
}

void move_file(const Path& name, const Path& from, const Path& to) {
  std::error_code error;
  std::filesystem::rename(from / name, to / name, error);
  require(!error, "{}: cannot write it: {}", (to / name).string(), error.message());
}

}  // namespace

void check_kernel_name(const std::string& name) {
  require(!name.empty() && name.size() <= kLongestName && name.find('/') == std::string::npos &&
              name.find_first_not_of('.') != std::string::npos && printable(name) == name,
          "the kernel's name {} must be a file's: at most {} bytes, with no slash or control character",
          quote(shortened(name, kLongestName)), kLongestName);
}

void create_folder(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "{}: cannot create this folder: {}", folder.string(), error.message());
}

LockedFile lock_folder(const Path& folder) {
  create_folder(folder);
  return {folder / "file.lock", INFINITY, LockedFile::Links::refused};
}

Json publish(const Library& library, const std::string& name, bool is_dynamic, const Path& scratch,
             const Path& folder) {
  const Path binary = "lib" + name + ".so";
  const Path description = name + ".json";
  const std::string prefix = prefix_for(name);
  const Path header = library.save(scratch / binary, prefix).filename();

  const Json summary = Json::parse(library.summary());
  Json json = {{"tensorkiln_version", kFormatVersion},
               {"binFileName", name},
               {"binFileSuffix", ".so"},
               {"kernelName", prefix + "_run"},
               {"blockDim", 1},
               {"magic", "TENSORKILN_LIBRARY"},
               {"sha256", codegen::sha256(read_file(scratch / binary).text())},
               {"parameters", std::vector<int>(summary["inputs"].size() + summary["outputs"].size())},
               {"target", summary["target"]["name"]},
               {"inputs", ports_of(summary["inputs"])},
               {"outputs", ports_of(summary["outputs"])}};
  if (is_dynamic || !summary["dims"].empty())
    json["compileInfo"] = {{"version", kFormatVersion}, {"dims", summary["dims"]}};
  write_file(scratch / description, to_text(json, 2) + '\n');

  const LockedFile lock = lock_folder(folder);
  std::error_code absent;
  std::filesystem::remove(folder / description, absent);
  for (const Path& file : {binary, header, description}) move_file(file, scratch, folder);
  return json;
}

}  // namespace kiln::serve
