#pragma once

#include "tosa/validate.h"

namespace kiln::test {

/// A graph of one operator, from a text such as "int8[2,3] int8[1]=5 <6> -> int8[6]". An operand with values, which
/// repeat to fill it, is a constant; one in angle brackets is a shape; the others are the graph's inputs.
tosa::Graph one_operator(tosa::Opcode opcode, std::string_view operands, tosa::Attributes attributes = {});

/// A block that takes `operands` and gives back those at the positions `results`.
tosa::Block passing(std::string_view operands, const tosa::TensorIds& results);
tosa::Graph with_regions(tosa::Graph graph, tosa::Block first, tosa::Block second);

/// A valid use of each operator that has a table of types, in which A, B and C stand for the types of the input, the
/// weight and the output.
struct Pattern {
  tosa::Opcode opcode;
  std::string operands;
  tosa::Attributes attributes{};

  tosa::Graph with(tosa::Element input, tosa::Element weight, tosa::Element output, tosa::Element accumulator) const;
};
std::vector<Pattern> patterns();

/// Collects modules, so that few runs of mlir-opt judge them all.
class MlirOpt {
 public:
  void add(const tosa::Graph& graph, const tosa::Device& device = {});
  void add(std::string text, const tosa::Device& device = {});
  /// Each module as it is printed after strict validation, or an empty text if it is refused.
  std::vector<std::string> run();
  const std::string& errors() const { return errors_; }

 private:
  std::vector<std::string> run(std::span<const std::string> batch);

  std::vector<std::string> modules_;
  std::string errors_;
};

}  // namespace kiln::test
