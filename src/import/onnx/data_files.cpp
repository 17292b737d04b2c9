#include "import/onnx/data_files.h"

#include <algorithm>

#include "import/common/foreign_files.h"
#include "import/common/side_files.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const Path& file, const Path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

const Bytes& DataFiles::open(const std::string& location) {
  if (const auto found = opened_.find(location); found != opened_.end()) return found->second;
  const Bytes content = read_file(resolve(location));
  in_context([&] { return "its data file " + quote(location); }, [&] { refuse_lfs_pointer(content); });
  SideFileLog::note(model_.parent_path() / Path(location).lexically_normal(), content);
  return opened_[location] = content;
}

Path DataFiles::resolve(const std::string& location) const {
  require(!model_.empty(),
          "its data is in the file {}, but the model was given as bytes; name the model's file instead",
          quote(location));
  const auto require_inside = [&](bool is_inside) {
    require(is_inside, "its data file {} is outside the model's folder; save the model with its data beside it",
            quote(location));
  };
  const Path relative = Path(location).lexically_normal();
  require_inside(relative.is_relative() && !lies_in(relative, "..") && location.find('\0') == std::string::npos);

  std::error_code absent;
  const Path folder = fs::canonical(fs::absolute(model_, absent).parent_path(), absent);
  const Path file = fs::canonical(folder / relative, absent);
  require(fs::is_regular_file(file, absent), "its data file {} is missing; put it in the model's folder",
          quote(location));
  // A download cache makes the model and its data links into one store.
  require_inside(lies_in(file, folder) || file.parent_path() == fs::canonical(model_, absent).parent_path());
  return file;
}

}  // namespace kiln::onnx
