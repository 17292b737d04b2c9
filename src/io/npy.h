// NumPy's array files.
#pragma once

#include "ir/tensor.h"
#include "support/files.h"

namespace kiln {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

bool is_npy(const Bytes& content);
bool is_npz(const Bytes& content);

/// Takes either byte order and either axis order, and gives a little-endian, row-major tensor.
Tensor decode_npy(const Bytes& content);
std::string encode_npy(const Tensor& tensor);

/// The arrays of an .npz file in their order there, compressed or not.
std::vector<NamedTensor> decode_npz(const Bytes& content);
void write_npz(const Path& path, const std::vector<NamedTensor>& arrays);

}  // namespace kiln
