#pragma once

#include "import/tensorflow/selection.h"
#include "import/tensorflow/translator.h"

namespace kiln::tensorflow {

/// The names for `--inputs` that leave all the `blocked` steps out of the selected body: the last of those steps, and
/// the present inputs that are still needed. Empty if no cut does.
std::vector<std::string> find_cut(Translator& translator, const Selection& selection, const Body& body,
                                  const std::set<int64_t>& blocked);

}  // namespace kiln::tensorflow
