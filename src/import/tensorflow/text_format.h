// TensorFlow's messages as text (.pbtxt), rewritten in binary so that one decoder serves both.
#pragma once

#include <optional>

#include "support/bytes.h"

namespace kiln::tensorflow {

/// The messages that a model's file may hold.
enum class Container : uint8_t { graph, meta_graph, saved_model };

/// Judges by the first field's name.
std::optional<Container> container_of_text(std::string_view text);

/// Leaves out the fields that the decoder does not read.
Bytes text_to_binary(std::string_view text, Container container);

}  // namespace kiln::tensorflow
