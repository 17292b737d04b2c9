#include "import/archive/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <cstdlib>
#include <tuple>

#include "import/archive/member.h"
#include "support/interrupt.h"

namespace kiln::archive {
namespace {

constexpr size_t kStep = size_t{1} << 20U;

/// Unlike a vector, realloc moves a large block's pages, and so never holds the contents twice.
class GrowingBlock {
 public:
  size_t size() const { return size_; }

  /// Room for `kStep` more bytes.
  Bytef* end() {
    if (capacity_ - size_ < kStep) {
      capacity_ += std::max(kStep, capacity_ / 8);
      void* moved = std::realloc(block_.get(), capacity_);
      require(moved != nullptr, "it does not fit in memory; {}", kUnpackIt);
      std::ignore = block_.release();
      block_.reset(moved);
    }
    return static_cast<Bytef*>(block_.get()) + size_;
  }

  void grow(size_t count) { size_ += count; }

  Bytes finish() && {
    const std::span view(static_cast<const std::byte*>(block_.get()), size_);
    return {std::shared_ptr<const void>(std::move(block_)), view};
  }

 private:
  std::unique_ptr<void, void (*)(void*)> block_{nullptr, std::free};
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace

bool is_gzip(const Bytes& file) { return file.text().starts_with("\037\213"); }

Bytes gunzip(const Bytes& file) {
  constexpr int kGzipFraming = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kGzipFraming) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);

  GrowingBlock unpacked;
  for (size_t read = 0;;) {
    check_interrupt();
    const size_t offered = std::min(kStep, file.size() - read);
    stream.next_in = reinterpret_cast<const Bytef*>(file.data()) + read;
    stream.avail_in = offered;
    stream.next_out = unpacked.end();
    stream.avail_out = kStep;
    const int status = inflate(&stream, Z_NO_FLUSH);
    require(status == Z_OK || status == Z_STREAM_END, "the archive is {}; {}",
            status == Z_BUF_ERROR ? "cut short" : "damaged", kDownloadIt);
    read += offered - stream.avail_in;
    unpacked.grow(kStep - stream.avail_out);
    // Against what has been read so far, so that a large bomb is refused as soon as a small one.
    limit_growth(read, unpacked.size(), kUnpackIt);
    if (status != Z_STREAM_END) continue;
    if (!is_gzip(file.slice(read, file.size() - read))) return std::move(unpacked).finish();
    inflateReset(&stream);
  }
}

}  // namespace kiln::archive
