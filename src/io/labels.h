// The names of a model's classes, as people keep them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// By class. A class that has no name has an empty one.
using Labels = std::vector<std::string>;

/// A file may be read in several ways, and only the number of classes tells which is meant: "10 dollars" may be a
/// whole label, and a blank line may stand for a class.
struct LabelFile {
  Labels lines;                    ///< Blank ones too, up to the last that is not.
  std::optional<Labels> numbered;  ///< If each label states its class.

  /// How many labels it names.
  size_t count() const;
  /// Exactly `classes` labels, if any reading gives as many.
  std::optional<Labels> for_classifier(size_t classes) const;
  /// A detector does not say how many classes it has, and numbers them from the first that is not the background.
  Labels for_detector() const;
};

/// Takes UTF-8 or, after a byte order mark, UTF-16, in any of the forms that docs/cli.md lists.
LabelFile parse_labels(std::string_view content);

}  // namespace kiln
