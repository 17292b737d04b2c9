#pragma once

#include <optional>
#include <utility>

#include "support/files.h"

namespace kiln {

/// A folder of entries that any number of processes share. An entry appears whole or not at all, and one that is
/// damaged counts as absent. Storing never fails: what cannot be stored is made again next time.
class Cache {
 public:
  enum class Shelf : uint8_t { kernels, libraries };

  struct Usage {
    int64_t entries = 0;
    int64_t bytes = 0;
  };

  /// As KILN_CACHE_DIR, XDG_CACHE_HOME and KILN_CACHE_SIZE say.
  static Cache from_environment();

  /// Empty if the user has no home.
  const Path& folder() const { return folder_; }
  int64_t limit() const { return limit_; }
  bool is_on() const { return !folder_.empty() && limit_ > 0; }
  /// One entry must not push out all others.
  bool would_keep(size_t bytes) const { return is_on() && std::cmp_less_equal(bytes, limit_ / 4); }

  /// A key is 64 hexadecimal digits.
  std::optional<std::vector<Bytes>> find(Shelf shelf, const std::string& key) const;
  void store(Shelf shelf, const std::string& key, std::vector<Bytes> fields) const;

  Usage usage(Shelf shelf) const;
  /// Removes the entries, and nothing else that the folder may hold.
  void clear() const;

 private:
  Cache(Path folder, int64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  Path path_of(Shelf shelf) const;
  void make_room(int64_t bytes) const;
  /// Removes the entries that were used longest ago. Returns the bytes that are left.
  int64_t shrink_to(int64_t bytes) const;

  Path folder_;
  int64_t limit_;
};

}  // namespace kiln
