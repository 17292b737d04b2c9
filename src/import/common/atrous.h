#pragma once

#include <optional>

#include "ir/builder.h"

namespace kiln {

/// Exporters spell a dilated convolution as space-to-batch, a plain convolution, and batch-to-space. If `batched` is
/// such a convolution, perhaps with a bias, a normalisation or an activation, this gives its batch-to-space, cropped by
/// `before` and `after`, as a convolution with dilations. All three lists are for the axes from 1 on.
std::optional<Value> as_dilated_convolution(Builder& b, Value batched, const Shape& block, const Shape& before,
                                            const Shape& after);

}  // namespace kiln
