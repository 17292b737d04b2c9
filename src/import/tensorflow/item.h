// What flows along an edge while a graph is translated.
#pragma once

#include "import/common/lists.h"
#include "import/tensorflow/causes.h"
#include "import/tensorflow/operation.h"

namespace kiln::tensorflow {

/// A result that could not be translated or, with no causes, was not asked for. It blocks the model only if it
/// reaches an output.
struct Missing {
  Causes causes{};
  /// A value of the right type, so that the nodes after it can still be checked.
  std::optional<Operand> stand_in{};
};

/// A tensor list, or the contents of a tensor array.
struct TensorList {
  List list;
  bool is_complex = false;
  bool grows = false;  ///< Whether a write past the end makes it longer.
};

/// A variable. Which one is always known at compile time.
struct Handle {
  size_t variable;
  /// TensorFlow 1's kind, which is read by whichever operator takes it for a tensor.
  bool is_reference;
};

using Item = std::variant<Missing, Operand, TensorList, Handle>;
using Items = std::vector<Item>;

Causes causes_of(const Items& items);

// Items cross into and out of regions as the values that they hold.

Values values_of(const Items& items);
/// Items of the same forms that hold `values` instead.
Items with_values(Items items, const Values& values);

/// The items' forms as seen from where the symbols `hidden` are not known. Their values mean nothing there.
Items forms_without(const Builder& b, Items items, const Symbols& hidden);
/// The first forms that can hold the items of both.
Items common_forms(Items a, const Items& b);
/// Whether items of `forms` can stand for those of `common` as they are.
bool have_forms(const Items& forms, const Items& common);
Items convert_items(Builder& b, Items items, const Items& common);

}  // namespace kiln::tensorflow
