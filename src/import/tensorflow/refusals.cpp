#include "import/tensorflow/refusals.h"

#include <algorithm>

#include "support/text.h"

namespace kiln::tensorflow {
namespace {

constexpr Refusal kRefusals[] = {
    {"it decodes the bytes of a file, which have no fixed size",
     "decode them before the model and name this node in --inputs",
     "DecodeAndCropJpeg DecodeBase64 DecodeBmp DecodeCSV DecodeGif DecodeImage DecodeJpeg DecodePng DecodeRaw "
     "DecodeWav"},
    {"it parses serialised records, which have no fixed size",
     "parse them before the model and name this node's results in --inputs",
     "ParseExample ParseExampleV2 ParseSequenceExample ParseSequenceExampleV2 ParseSingleExample "
     "ParseSingleSequenceExample ParseTensor"},
    {"it works on strings, which have no fixed size", "handle the text outside the model",
     "AsString EncodeJpeg EncodePng EncodeWav ReduceJoin RegexFullMatch RegexReplace StaticRegexFullMatch "
     "StaticRegexReplace StringFormat StringJoin StringLength StringLower StringSplit StringSplitV2 StringStrip "
     "StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper Substr"},
    {"it reads or writes files or queues, and a library has only its inputs and outputs",
     "give the model that data as an input",
     "FIFOQueueV2 IteratorGetNext IteratorV2 OneShotIterator QueueDequeueManyV2 QueueDequeueUpToV2 QueueDequeueV2 "
     "ReadFile RestoreV2 SaveV2 WriteFile"},
    {"it works on a hash table that is filled at run time", "look the keys up outside the model",
     "HashTable HashTableV2 LookupTableFind LookupTableFindV2 LookupTableSizeV2 MutableHashTableV2"},
    {"it draws random numbers, and a library's results follow from its inputs and state alone",
     "export the model with training=False or with its random numbers as an input",
     "Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt StatelessMultinomial "
     "StatelessRandomGetKeyCounter StatelessRandomNormalV2 StatelessRandomUniformIntV2 StatelessRandomUniformV2 "
     "StatelessTruncatedNormalV2 TruncatedNormal"},
    {"it calls Python", "write that step with TensorFlow's operators", "EagerPyFunc PyFunc PyFuncStateless"},
    {"it runs only on a GPU", "export the model on a machine without one", "CudnnRNN CudnnRNNV2 CudnnRNNV3"},
    {"it holds a StableHLO program", "export the model with native_serialization=False", "XlaCallModule"},
    {"it factorises matrices, for which there are no kernels", "factorise them outside the model",
     "Cholesky Eig Lu MatrixDeterminant MatrixInverse MatrixSolve MatrixTriangularSolve Qr SelfAdjointEigV2 Svd"},
    {"it works on TensorFlow's quantised types", "use the float model, or convert it to a quantised TFLite model",
     "QuantizeV2 QuantizedConv2D QuantizedMatMul Requantize UniformDequantize UniformQuantize"},
};

}  // namespace

std::span<const Refusal> all_refusals() { return kRefusals; }

const Refusal* find_refusal(std::string_view op) {
  for (const Refusal& refusal : kRefusals) {
    if (std::ranges::count(split(refusal.operators, " "), op) > 0) return &refusal;
  }
  return nullptr;
}

}  // namespace kiln::tensorflow
