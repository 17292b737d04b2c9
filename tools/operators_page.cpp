// Prints docs/operators.md from the importers' tables. `./dev docs` runs it.
#include <iostream>
#include <map>
#include <set>

#include "import/onnx/handlers.h"
#include "import/onnx/lowerings.h"
#include "import/onnx/refusals.h"
#include "import/tensorflow/handlers.h"
#include "import/tensorflow/lowerings.h"
#include "import/tensorflow/refusals.h"
#include "import/tflite/builtins.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/refusals.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kHeading = R"(# Operators

<!-- Written by `./dev docs` from the tables in src/import. -->

This page lists the operators of [TFLite](#tflite-operators), [TensorFlow](#tensorflow-operators) and
[ONNX](#onnx-operators).
`kiln check MODEL` lists every node of a model that does not compile, with the reason and a remedy.
[Numerics](numerics.md) says how close the results are.

)";

std::string capitalized(std::string_view text) { return to_upper(text.substr(0, 1)) + std::string(text.substr(1)); }

std::string as_code(std::string_view name) { return fmt::format("`{}`", name); }

/// From an operator's name to whether it gets an asterisk.
using MarkedNames = std::map<std::string_view, bool>;

std::string rows_by_initial(const MarkedNames& names) {
  std::map<char, std::vector<std::string>> groups;
  for (const auto& [name, is_marked] : names) groups[name.front()].push_back(as_code(name) + (is_marked ? "\\*" : ""));
  std::string rows;
  for (const auto& [initial, group] : groups) rows += fmt::format("| {} | {} |\n", initial, join(group, ", "));
  return rows;
}

template <class Refusal>
std::string refused_row(const auto& names, const Refusal& refusal) {
  return fmt::format("| {} | {} | {} |\n", join(names, ", ", as_code), capitalized(refusal.reason),
                     capitalized(refusal.remedy));
}

}  // namespace
}  // namespace kiln

namespace kiln::tflite {
namespace {

constexpr std::string_view kPage = R"(# TFLite operators

Tensorkiln compiles {supported} of LiteRT's {all} builtin operators, and each of those has a test against LiteRT.

An operator is *quantised* if any of its tensors is, which includes hybrid operators, and *complex* if any is complex64.
Sizes may be known only at run time; axes, permutations and windows must be constants. See [TFLite](tflite.md).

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

std::string refused_rows(const Kinds& supported) {
  std::map<const Refusal*, std::set<std::string>> groups;
  for (const std::string_view name : builtin_names()) {
    if (supported.contains(name) || name == "CUSTOM") continue;
    const Refusal* refusal = find_refusal(name);
    require(refusal != nullptr, "{} has neither a lowering nor a row in refusals.cpp", name);
    groups[refusal].emplace(name);
  }
  std::string rows;
  for (const auto& [refusal, names] : groups) rows += refused_row(names, *refusal);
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

namespace kiln::tensorflow {
namespace {

constexpr std::string_view kPage = R"(
# TensorFlow operators

[TensorFlow](tensorflow.md) says how models are read. Operands may be constants or computed by the run, extents may be
known only at run time, and tensors may be empty. These limits apply:

| Subject | Limit |
|---|---|
| Axes, permutations, window sizes, strides of windows, diagonal numbers | Must fold to constants |
| Ranks, the shape of a filter, the last axis of `GatherNd` and scatter indices | Must be known at compile time |
| Grouped convolutions | The input's number of channels must be known at compile time |
| `Squeeze` without named axes | The run fails if an extent that was open turns out to be 1 |
| A window that is larger than its padded input | An error, even where TensorFlow gives an empty result |
| float16 and bfloat16 | Each operator computes in float32 and rounds its result |
| float64 and complex128 | All but non-max suppression |
| Complex numbers | Only in the operators with an asterisk |
| Integer division by 0, a negative integer power, an index out of range | The run fails, as in TensorFlow on a CPU |
| Fourier transforms | Any length; static powers of two are the quickest |

Layouts are NHWC and NCHW. Batch normalisation at inference folds into the convolution before it, and
`SpaceToBatchND` and `BatchToSpaceND` around a convolution become its dilation.

## TensorFlow's plain operators

Each of these {count} has a test against TensorFlow.

| | Operators |
|---|---|
{plain}
## Calls, control flow, lists and variables

| | Operators |
|---|---|
{core}
## Refused TensorFlow operators

Nodes that the chosen outputs do not need are never refused, and `--inputs` and `--outputs` can cut the graph around any
of these. An operator that is not on this page is refused too.

| Operators | Reason | Remedy |
|---|---|---|
{refused})";

std::string page() {
  MarkedNames plain;
  for (const Lowering& row : all_lowerings())
    plain[row.name] |= row.takes == Takes::anything || row.takes == Takes::complex;
  MarkedNames core;
  for (const std::string_view name : core_operators()) core[name] = false;
  std::string refused;
  for (const Refusal& refusal : all_refusals()) refused += refused_row(split(refusal.operators, " "), refusal);
  return fmt::format(fmt::runtime(kPage), fmt::arg("count", plain.size()), fmt::arg("plain", rows_by_initial(plain)),
                     fmt::arg("core", rows_by_initial(core)), fmt::arg("refused", refused));
}

}  // namespace
}  // namespace kiln::tensorflow

namespace kiln::onnx {
namespace {

constexpr std::string_view kPage = R"(
# ONNX operators

[ONNX](onnx.md) says how models are read, and which limits apply.

| | Operators |
|---|---|
{standard}
## Operators of `com.microsoft`

| | Operators |
|---|---|
{microsoft}
## Refused ONNX operators

Nodes that the chosen outputs do not need are never refused. An operator that is not on this page is refused too, unless
the model defines it as a function.

| Operators or domain | Reason | Remedy |
|---|---|---|
{refused})";

std::string page() {
  std::map<std::string_view, MarkedNames> by_domain;
  for (const Lowering& row : all_lowerings()) by_domain[row.domain][row.name] = false;
  for (const std::span<const Handler> family : {control_handlers(), sequence_handlers()}) {
    for (const Handler& handler : family) by_domain[""][handler.name] = false;
  }
  std::string refused;
  for (const Refusal& refusal : all_refusals())
    refused += refused_row(split(refusal.operators.empty() ? refusal.domain : refusal.operators, " "), refusal);
  return fmt::format(fmt::runtime(kPage), fmt::arg("standard", rows_by_initial(by_domain[""])),
                     fmt::arg("microsoft", rows_by_initial(by_domain[kMicrosoft])), fmt::arg("refused", refused));
}

}  // namespace
}  // namespace kiln::onnx

int main() {
  try {
    std::cout << kiln::kHeading << kiln::tflite::page() << kiln::tensorflow::page() << kiln::onnx::page();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "operators_page: " << error.what() << '\n';
    return 1;
  }
}
