#pragma once

#include "tosa/device.h"
#include "tosa/graph.h"

// The specification's rules for one operator, in the order in which they are checked: each may rely on those above it.
// A broken rule is an Error whose text continues a sentence that starts with the operator's name.

namespace kiln::tosa {

/// An operator with the block that holds its operands.
struct Use {
  const Block& block;
  const Operator& op;

  const TensorInfo& input(size_t index = 0) const { return block.tensors[op.inputs[index]]; }
  const TensorInfo& output(size_t index = 0) const { return block.tensors[op.outputs[index]]; }
  /// Of an operand of the type `shape`, which is always a constant.
  Ints values(size_t index) const { return input(index).data->integers(); }
};

// structure.cpp

struct Malformation {
  Provenance provenance;
  std::string reason;
};

/// Looks at indices, definitions and enumerators, but not inside regions.
std::optional<Malformation> find_malformation(const Block& block);
/// Its type is one of TOSA's, its size can be counted, and its data, if any, fits.
void check_tensor(const TensorInfo& tensor);
int64_t bytes_of(const TensorInfo& tensor);

// operands.cpp

/// One row of an operator's table of types. What the operator lacks is the same as `input`.
struct Types {
  Element input;
  Element output = input;
  Element weight = input;
  Element accumulator = input;

  bool operator==(const Types&) const = default;
};

/// Checks the operands' number and ranks, and that those which share a type do. Operators on lists of any types, and
/// CONST_SHAPE, have no Types.
std::optional<Types> check_operands(const Use& use);
/// The name of the first operand that is not a constant, though it must be without EXT-DYNAMIC.
std::optional<std::string_view> find_run_time_operand(const Use& use);

// types.cpp

struct Requirement {
  std::optional<Profile> profile{};  ///< Either will do if there is none.
  std::set<Extension> extensions{};
};

/// Nothing if the operator does not exist for these types.
std::optional<Requirement> requirement_of(Opcode opcode, const Types& types);
/// "int8 x int4 -> int32".
std::string to_string(const Types& types);
/// The operator's table, or the part of it for `input` if there is one.
std::string offered_types(Opcode opcode, Element input);

// conditions.cpp and windows.cpp

/// Each ERROR_IF, and each REQUIRE that constants decide.
void check_conditions(const Use& use);
void check_convolution(const Use& use);
void check_pool(const Use& use);
void check_fft(const Use& use);
void check_resize(const Use& use);
void check_result(const Use& use, const Ints& shape, size_t index = 0);
void check_zero_point(const Use& use, size_t index, bool is_unsigned = false);

// limits.cpp

/// An amount beyond what level 8K allows.
struct Excess {
  std::string what;  ///< "a stride of 9000".
  int64_t limit;     ///< That of the highest level that it breaks.
  bool at_any_level;
  std::string_view remedy;
};

std::vector<Excess> find_excesses(const TensorInfo& tensor);
/// Those of its attributes and lists. `depth` counts the regions around it.
std::vector<Excess> find_excesses(const Use& use, int64_t depth);

}  // namespace kiln::tosa
