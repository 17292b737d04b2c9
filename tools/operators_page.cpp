// Prints docs/operators.md from the importer's tables. `./dev docs` runs it.
#include <iostream>
#include <map>
#include <set>

#include "import/tflite/builtins.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/refusals.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr std::string_view kPage = R"(# TFLite operators

<!-- Written by `./dev docs` from the tables in src/import/tflite. -->

Tensorkiln compiles {supported} of LiteRT's {all} builtin operators, and each of those has a test against LiteRT.
`kiln check MODEL` lists every node of a model that does not compile, with the reason and a remedy.

An operator is *quantised* if any of its tensors is, which includes hybrid operators, and *complex* if any is complex64.
Inputs that decide a result's shape must be known at compile time. [Numerics](numerics.md) says how close the results
are.

## Supported builtins

{builtins}
## Custom operators

`CUSTOM` stands for an operator with a name of its own. These are built in:

{custom}
Any other can be [bound to a C function](c.md) with `--custom-op`. Flex operators need TensorFlow at run time and are
refused, as is a model that is already compiled for an Edge TPU.

## Refused builtins

`--inputs` and `--outputs` can also cut the graph around any of these.

| Operators | Reason | Remedy |
|---|---|---|
{refused})";

using Kinds = std::map<std::string_view, std::set<Takes>>;

Kinds kinds_by_name(const std::vector<Lowering>& lowerings) {
  Kinds kinds;
  for (const Lowering& lowering : lowerings) {
    if (lowering.takes == Takes::either) kinds[lowering.name].insert({Takes::plain, Takes::quantized});
    kinds[lowering.name].insert(lowering.takes);
  }
  return kinds;
}

std::string supported_table(const Kinds& kinds) {
  std::string table = "| Operator | Plain | Quantised | Complex |\n|---|---|---|---|\n";
  for (const auto& [name, taken] : kinds) {
    table += fmt::format("| `{}` |", name);
    for (const Takes kind : {Takes::plain, Takes::quantized, Takes::complex})
      table += taken.contains(kind) ? " yes |" : " |";
    table += "\n";
  }
  return table;
}

std::string capitalized(std::string_view text) { return to_upper(text.substr(0, 1)) + std::string(text.substr(1)); }

std::string refused_rows(const Kinds& supported) {
  std::map<const Refusal*, std::set<std::string>> groups;
  for (const std::string_view name : builtin_names()) {
    if (supported.contains(name) || name == "CUSTOM") continue;
    const Refusal* refusal = find_refusal(name);
    require(refusal != nullptr, "{} has neither a lowering nor a row in refusals.cpp", name);
    groups[refusal].insert(fmt::format("`{}`", name));
  }
  std::string rows;
  for (const auto& [refusal, names] : groups) {
    rows += fmt::format("| {} | {} | {} |\n", join(names, ", ", std::identity()), capitalized(refusal->reason),
                        capitalized(refusal->remedy));
  }
  return rows;
}

std::string page() {
  const Kinds builtins = kinds_by_name(builtin_lowerings());
  return fmt::format(fmt::runtime(kPage), fmt::arg("supported", builtins.size()),
                     fmt::arg("all", builtin_names().size()), fmt::arg("builtins", supported_table(builtins)),
                     fmt::arg("custom", supported_table(kinds_by_name(known_custom_lowerings()))),
                     fmt::arg("refused", refused_rows(builtins)));
}

}  // namespace
}  // namespace kiln::tflite

int main() {
  try {
    std::cout << kiln::tflite::page();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "operators_page: " << error.what() << '\n';
    return 1;
  }
}
