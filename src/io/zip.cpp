#include "io/zip.h"

#include <minizip/unzip.h>

#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr size_t kChunk = 1 << 16;

/// An archive that minizip reads from memory.
class Archive {
 public:
  explicit Archive(const Bytes& file) : file_(file.text()) {
    zlib_filefunc64_def functions{};
    functions.opaque = this;
    functions.zopen64_file = [](void* self, const void*, int) { return self; };
    functions.zread_file = [](void* self, void*, void* to, uLong size) { return of(self).read(to, size); };
    functions.ztell64_file = [](void* self, void*) { return of(self).position_; };
    functions.zseek64_file = [](void* self, void*, ZPOS64_T offset, int from) { return of(self).seek(offset, from); };
    functions.zclose_file = [](void*, void*) { return 0; };
    functions.zerror_file = [](void*, void*) { return 0; };
    handle_ = unzOpen2_64("", &functions);
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { unzClose(handle_); }

  /// Null if the file holds no archive.
  unzFile handle() const { return handle_; }

 private:
  static Archive& of(void* self) { return *static_cast<Archive*>(self); }

  uLong read(void* to, uLong size) {
    const size_t count = file_.copy(static_cast<char*>(to), size, position_);
    position_ += count;
    return count;
  }

  long seek(ZPOS64_T offset, int from) {
    if (from == ZLIB_FILEFUNC_SEEK_CUR) offset += position_;
    if (from == ZLIB_FILEFUNC_SEEK_END) offset += file_.size();
    if (offset > file_.size()) return -1;
    position_ = offset;
    return 0;
  }

  std::string_view file_;
  ZPOS64_T position_ = 0;
  unzFile handle_ = nullptr;
};

}  // namespace

bool ends_with_zip(const Bytes& file) { return Archive(file).handle() != nullptr; }

std::vector<ZipMember> unzip(const Bytes& file, const std::function<bool(const std::string&)>& wanted,
                             size_t most_bytes, std::string_view remedy) {
  const auto require_intact = [&](bool intact) { require(intact, "the archive is damaged; {}", remedy); };
  const Archive archive(file);
  unzFile zip = archive.handle();
  require_intact(zip != nullptr);
  std::vector<ZipMember> members;
  std::vector<std::byte> chunk(kChunk);
  std::vector<char> name(kChunk);
  for (int status = unzGoToFirstFile(zip); status != UNZ_END_OF_LIST_OF_FILE; status = unzGoToNextFile(zip)) {
    require_intact(status == UNZ_OK && unzGetCurrentFileInfo64(zip, nullptr, name.data(), name.size() - 1, nullptr, 0,
                                                               nullptr, 0) == UNZ_OK);
    if (!wanted(name.data())) continue;
    require_intact(unzOpenCurrentFile(zip) == UNZ_OK);
    std::vector<std::byte> content;
    while (const int count = unzReadCurrentFile(zip, chunk.data(), chunk.size())) {
      require_intact(count > 0);
      content.insert(content.end(), chunk.begin(), chunk.begin() + count);
      if (content.size() > most_bytes) fail("{} is over {} bytes long; {}", quote(name.data()), most_bytes, remedy);
    }
    require_intact(unzCloseCurrentFile(zip) == UNZ_OK);
    members.push_back({name.data(), Bytes(std::move(content))});
  }
  return members;
}

}  // namespace kiln
