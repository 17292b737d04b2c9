#include "import/tflite/refusals.h"

#include <algorithm>

#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr Refusal kRefusals[] = {

    {"it works on strings, which have no fixed size", "turn the text into numbers before the model", "SKIP_GRAM"},
    {"it works on a hash table between strings and numbers that is filled at run time",
     "look the keys up before the model", "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE"},
    {"it fingerprints the bytes of its input, which may be strings", "compute the projection before the model",
     "LSH_PROJECTION"},
    {"it draws random numbers, and a library's results follow from its inputs and state alone",
     "give the model its random numbers as an input",
     "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM STABLEHLO_RNG_BIT_GENERATOR"},
    {"it is a reserved code that LiteRT has no kernel for", "export the model again with a current converter",
     "CALL CONCAT_EMBEDDINGS DELEGATE PLACEHOLDER_FOR_GREATER_OP_CODES"},
    {"it is a StableHLO operator that LiteRT has no kernel for, so there is no answer to match",
     "convert the model with TFLITE_BUILTINS alone",
     "STABLEHLO_ABS STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_COMPARE "
     "STABLEHLO_CONCATENATE STABLEHLO_CONVERT STABLEHLO_CONVOLUTION STABLEHLO_COSINE STABLEHLO_CUSTOM_CALL "
     "STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE "
     "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_IOTA STABLEHLO_LOG STABLEHLO_LOGISTIC STABLEHLO_NEGATE "
     "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REDUCE STABLEHLO_REMAINDER STABLEHLO_RESHAPE STABLEHLO_RSQRT "
     "STABLEHLO_SELECT STABLEHLO_SLICE STABLEHLO_SORT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_TRANSPOSE"},
    {"it runs an arbitrary subgraph for each element", "use REDUCE_WINDOW, a pool or SCATTER_ND in the model",
     "STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER"},

};

}  // namespace

const Refusal* find_refusal(std::string_view builtin) {
  for (const Refusal& refusal : kRefusals) {
    if (std::ranges::count(split(refusal.operators, " "), builtin) > 0) return &refusal;
  }
  return nullptr;
}

}  // namespace kiln::tflite
