// Changes to an input that keep its outer form, so that most reach the code behind the parser.
#pragma once

#include <random>
#include <string>

namespace kiln::fuzz {

using Random = std::minstd_rand;
using Mutator = std::string (*)(const std::string& input, Random& random);

/// libFuzzer's own.
std::string mutate_bytes(const std::string& input, Random& random);
/// Moves nothing, so a flatbuffer's offsets stay right.
std::string mutate_in_place(const std::string& input, Random& random);
/// Changes, drops or repeats one field at any depth, and corrects the lengths around it.
std::string mutate_protobuf(const std::string& input, Random& random);
/// Replaces one number or word by an extreme number or by another word of the text.
std::string mutate_text(const std::string& input, Random& random);

}  // namespace kiln::fuzz
