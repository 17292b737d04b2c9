#pragma once

#include <deque>

#include "load/loaded_model.h"
#include "support/json.h"
#include "target/features.h"

namespace kiln {

/// What a library's file says about itself, read without loading it.
class LibraryFacts {
 public:
  LibraryFacts(const Path& path, std::string name);
  LibraryFacts(const LibraryFacts&) = delete;
  LibraryFacts& operator=(const LibraryFacts&) = delete;

  const Path& path() const { return path_; }
  const std::string& name() const { return name_; }
  Arch arch() const { return arch_; }
  const Json& summary() const { return summary_; }
  /// With no functions.
  const kiln_model& descriptor() const { return descriptor_; }

 private:
  const kiln_port* describe_ports(const Json& ports);

  Path path_;
  std::string name_;
  Arch arch_ = kHostArch;
  std::string summary_text_;
  Json summary_;
  std::deque<Ints> shapes_;
  std::deque<std::vector<kiln_port>> ports_;
  std::vector<kiln_entry> entries_;
  kiln_model descriptor_{};
};

}  // namespace kiln
