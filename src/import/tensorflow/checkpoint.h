// A checkpoint: PREFIX.index, and its shards PREFIX.data-00000-of-00001 and so on.
#pragma once

#include "import/tensorflow/graph_def.h"
#include "support/files.h"

namespace kiln::tensorflow {

class Checkpoint {
 public:
  explicit Checkpoint(Path prefix);

  /// `part` is empty for the whole tensor, or a slice as RestoreV2 spells it: "4 6 0,2:-" is the first two rows of a
  /// 4x6 tensor. Checks the checksum. Strings and other types without storage come back without their elements.
  TensorValue read(const std::string& key, const std::string& part);

 private:
  const Bytes& find(const std::string& key) const;
  Bytes stored_elements(const Bytes& entry, int64_t size);

  Path prefix_;
  std::map<std::string, Bytes> entries_;
  int64_t shard_count_ = 0;
  std::map<int64_t, Bytes> shards_;
};

}  // namespace kiln::tensorflow
