#include <minizip/zip.h>

#include "import/archive/zip.h"
#include "io/npy.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kChunk = 1 << 16;

bool write_member(zipFile archive, const NamedTensor& array) {
  const std::string content = encode_npy(array.tensor);
  const zip_fileinfo info{{0, 0, 0, 1, 0, 1980}, 0, 0, 0};
  const std::string name = array.name + std::string(kSuffix);
  constexpr uLong kUtf8Name = 1U << 11U;
  bool written = zipOpenNewFileInZip4_64(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, 0, 0, 0, 0, 0,
                                         0, nullptr, 0, 0, kUtf8Name, content.size() >= UINT32_MAX ? 1 : 0) == ZIP_OK;
  for (size_t done = 0; written && done < content.size(); done += kChunk) {
    written = zipWriteInFileInZip(archive, content.data() + done, std::min(kChunk, content.size() - done)) == ZIP_OK;
  }
  return written && zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

bool is_npz(const Bytes& content) { return content.text().starts_with("PK"); }

std::vector<NamedTensor> decode_npz(const Bytes& content) {
  constexpr std::string_view kRemedy = "save it again with numpy.savez";
  std::vector<NamedTensor> arrays;
  for (auto& [name, array] : archive::unzip(content, {.if_damaged = kRemedy, .if_refused = kRemedy})) {
    if (to_lower(name).ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    arrays.push_back({name, in_context([&] { return "array " + quote(name); }, [&] { return decode_npy(array); })});
  }
  return arrays;
}

void write_npz(const Path& path, const std::vector<NamedTensor>& arrays) {
  const TemporaryDirectory folder;
  const Path staged = folder / "arrays.npz";
  zipFile archive = zipOpen64(staged.c_str(), APPEND_STATUS_CREATE);
  bool written = archive != nullptr;
  for (const NamedTensor& array : arrays) written = written && write_member(archive, array);
  written = zipClose(archive, nullptr) == ZIP_OK && written;
  require(written, "{}: cannot build the archive; check that TMPDIR has room", path.string());
  write_file(path, read_file(staged).text());
}

}  // namespace kiln
