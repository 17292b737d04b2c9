// The names and types of operators' results, and the ranks of their operands.
#include <algorithm>

#include "import/tensorflow/lowerings.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

struct Result {
  std::string_view name;       ///< Matters only if there are several.
  std::string_view attribute;  ///< The one that holds its type, if any.
  DataType fallback = DataType::invalid;
};

struct Results {
  std::string_view operators;  ///< Separated by spaces.
  std::vector<Result> results;
};

/// An operator that is not listed has one result, or one list of them, whose type is its attribute `T` or `dtype`.
std::vector<Results> listed_results() {
  using enum DataType;
  const auto typed = [](std::string_view name) { return Result{name, "T", float32}; };
  const auto statistic = [](std::string_view name) { return Result{name, "U", float32}; };
  const auto fixed = [](std::string_view name, DataType type) { return Result{name, "", type}; };
  return {
      {"All Any ApproximateEqual Equal Greater GreaterEqual InTopK InTopKV2 IsFinite IsInf IsNan Less LessEqual "
       "LogicalAnd LogicalNot LogicalOr NotEqual ToBool",
       {fixed("", boolean)}},
      {"AudioSpectrogram CropAndResize FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars "
       "FakeQuantWithMinMaxVarsPerChannel Mfcc ResizeArea ResizeBicubic ResizeBilinear ScaleAndTranslate",
       {fixed("", float32)}},
      {"Bucketize NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 Rank", {fixed("", int32)}},
      {"StringToHashBucket StringToHashBucketFast StringToHashBucketStrong Where", {fixed("", int64)}},
      {"DecodeAndCropJpeg DecodeBmp DecodeGif DecodeJpeg PopulationCount", {fixed("", uint8)}},
      {"DecodeImage DecodePng", {{"", "dtype", uint8}}},
      {"DecodeRaw StringToNumber", {{"", "out_type", float32}}},
      {"LRN LeakyRelu MaxPool MaxPoolV2 AdjustContrastv2", {typed("")}},
      {"BroadcastArgs InvertPermutation", {{"", "T", int32}}},
      {"ArgMax ArgMin", {{"", "output_type", int64}}},
      {"LowerBound Shape ShapeN Size UpperBound", {{"", "out_type", int32}}},
      {"Range UnravelIndex", {{"", "Tidx", int32}}},
      {"Gather GatherNd GatherV2", {{"", "Tparams"}}},
      {"Dequantize", {{"", "dtype", float32}}},
      {"HistogramFixedWidth", {{"", "dtype", int32}}},
      {"Cast", {{"", "DstT"}}},
      {"Bitcast", {{"", "type"}}},
      {"Angle BatchMatMulV3 ComplexAbs Imag LookupTableFind LookupTableFindV2 RandomUniformInt Real",
       {{"", "Tout", float32}}},
      {"Complex", {{"", "Tout", complex64}}},
      {"Conj", {{"", "T", complex64}}},
      {"FFT FFT2D FFT3D IFFT IFFT2D IFFT3D RFFT RFFT2D RFFT3D", {{"", "Tcomplex", complex64}}},
      {"IRFFT IRFFT2D IRFFT3D", {{"", "Treal", float32}}},
      {"Multinomial", {{"", "output_dtype", int64}}},
      {"DecodeWav", {fixed("audio", float32), fixed("sample_rate", int32)}},
      {"TopK TopKV2", {typed("values"), {"indices", "index_type", int32}}},
      {"Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2",
       {typed("y"), {"idx", "out_idx", int32}, {"count", "out_idx", int32}}},
      {"ListDiff", {typed("out"), {"idx", "out_idx", int32}}},
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
       {typed("y"), statistic("batch_mean"), statistic("batch_variance"), statistic("reserve_space_1"),
        statistic("reserve_space_2"), statistic("reserve_space_3")}},
      {"BlockLSTM BlockLSTMV2 LSTMBlockCell",
       {typed("i"), typed("cs"), typed("f"), typed("o"), typed("ci"), typed("co"), typed("h")}},
      {"GRUBlockCell", {typed("r"), typed("u"), typed("c"), typed("h")}},
      {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", {typed("loss"), typed("backprop")}},
      {"MaxPoolWithArgmax", {typed("output"), {"argmax", "Targmax", int64}}},
      {"NonMaxSuppressionV4", {fixed("selected_indices", int32), fixed("valid_outputs", int32)}},
      {"NonMaxSuppressionV5",
       {fixed("selected_indices", int32), typed("selected_scores"), fixed("valid_outputs", int32)}},
      {"CombinedNonMaxSuppression",
       {fixed("nmsed_boxes", float32), fixed("nmsed_scores", float32), fixed("nmsed_classes", float32),
        fixed("valid_detections", int32)}},
      {"SparseFillEmptyRows",
       {fixed("output_indices", int64), typed("output_values"), fixed("empty_row_indicator", boolean),
        fixed("reverse_index_map", int64)}},
      {"SparseReshape", {fixed("output_indices", int64), fixed("output_shape", int64)}},
  };
}

/// Null for an operator that is not listed.
const std::vector<Result>* results_of(std::string_view op) {
  static const auto kByName = [] {
    std::map<std::string, std::vector<Result>, std::less<>> by_name;
    for (const auto& [operators, results] : listed_results()) {
      for (const std::string& name : split(operators, " ")) by_name[name] = results;
    }
    return by_name;
  }();
  const auto found = kByName.find(op);
  return found != kByName.end() ? &found->second : nullptr;
}

template <class T>
const T* find_attribute(const NodeDef& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

bool is_among(std::string_view op, std::string_view operators) {
  return std::ranges::count(split(operators, " "), op) > 0;
}

/// The results of ParseExample are lists, one after another, whose lengths its attributes give.
std::vector<std::pair<std::string_view, std::vector<DataType>>> parsed_features(const NodeDef& node) {
  const auto types = [&](std::string_view name) {
    const auto* list = find_attribute<AttributeList>(node, name);
    return list != nullptr ? list->types : std::vector<DataType>{};
  };
  const std::vector<DataType> indices(types("sparse_types").size(), DataType::int64);
  return {{"sparse_indices", indices},
          {"sparse_values", types("sparse_types")},
          {"sparse_shapes", indices},
          {"dense_values", types("Tdense")},
          {"ragged_values", types("ragged_value_types")},
          {"ragged_row_splits", types("ragged_split_types")}};
}

bool parses_features(const NodeDef& node) {
  return node.op == "ParseExample" || node.op == "ParseExampleV2" || node.op == "ParseSingleExample";
}

constexpr int64_t kOpen = -1;

struct Ranks {
  std::string_view operators;
  std::array<int64_t, 4> of_inputs;
};

constexpr Ranks kRanks[] = {
    {"AvgPool BatchNormWithGlobalNormalization BatchToSpace Conv2D DepthToSpace DepthwiseConv2dNative Dilation2D "
     "ExtractImagePatches FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 LRN MaxPool MaxPoolV2 MaxPoolWithArgmax "
     "SpaceToBatch SpaceToDepth FusedPadConv2D FusedResizeAndPadConv2D",
     {4, kOpen, kOpen, kOpen}},
    {"ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate", {4, 1, 1, 1}},
    {"AvgPool3D Conv3D MaxPool3D", {5, 5, kOpen, kOpen}},
    {"Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput", {1, 4, 4, kOpen}},
    {"Conv3DBackpropInputV2", {1, 5, 5, kOpen}},
    {"CropAndResize", {4, 2, 1, 1}},
    {"CombinedNonMaxSuppression", {4, 3, 0, 0}},
    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 InTopK "
     "InTopKV2",
     {2, 1, 0, 0}},
    {"AudioSpectrogram GRUBlockCell LSTMBlockCell LowerBound MatMul SoftmaxCrossEntropyWithLogits UpperBound",
     {2, 2, 2, 2}},
    {"BlockLSTM BlockLSTMV2", {0, 3, 2, 2}},
    {"Mfcc", {3, 0, kOpen, kOpen}},
    {"Range LinSpace", {0, 0, 0, kOpen}},
    {"Fill", {1, 0, kOpen, kOpen}},
    {"BroadcastArgs InvertPermutation ListDiff Unique UniqueWithCounts", {1, 1, kOpen, kOpen}},
    {"BiasAdd BroadcastTo Reshape Slice StridedSlice Tile Transpose", {kOpen, 1, 1, 1}},
    {"OneHot TopKV2", {kOpen, 0, 0, 0}},
};

/// For these, the length of a list attribute, or the form of an equation, gives the rank.
std::optional<int64_t> rank_from_attributes(const NodeDef& node, int64_t input) {
  if (const auto* shape = find_attribute<PartialShape>(node, "shape"); node.op == "EnsureShape" && shape != nullptr)
    return shape->has_rank ? std::optional(std::ssize(shape->extents)) : std::nullopt;
  const auto* equation = find_attribute<std::string>(node, "equation");
  if (node.op != "Einsum" || equation == nullptr) return std::nullopt;
  const std::vector<std::string> terms = split(equation->substr(0, equation->find('-')), ",");
  if (input >= std::ssize(terms) || terms[input].find('.') != std::string::npos) return std::nullopt;
  return std::ssize(terms[input]);
}

constexpr std::string_view kElementwise =
    "Abs Acos Acosh Add AddN AddV2 Angle Asin Asinh Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor Cast Ceil "
    "ClipByValue Complex ComplexAbs Conj Cos Cosh Div DivNoNan Elu Equal Erf Erfc Exp Expm1 Floor FloorDiv FloorMod "
    "Greater GreaterEqual Imag Inv Invert IsFinite IsInf IsNan LeakyRelu LeftShift Less LessEqual Log Log1p LogicalAnd "
    "LogicalNot LogicalOr Maximum Minimum Mod Mul MulNoNan Neg NotEqual Pow Real RealDiv Reciprocal Relu Relu6 "
    "RightShift Rint Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square SquaredDifference "
    "Sub Tan Tanh TruncateDiv TruncateMod Xdivy Xlog1py Xlogy";

constexpr std::string_view kShapedLikeFirstInput =
    "BatchToSpaceND BiasAdd CheckNumerics Cumprod Cumsum EnsureShape FFT FFT2D FFT3D FakeQuantWithMinMaxArgs "
    "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D LogSoftmax "
    "MirrorPad OnesLike Pad PadV2 QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 RFFT RFFT2D "
    "RFFT3D ReverseSequence ReverseV2 Roll Slice Softmax SpaceToBatchND SplitV Tile TopKV2 Transpose ZerosLike";

}  // namespace

std::optional<int64_t> result_index(const NodeDef& node, std::string_view result, int64_t position) {
  if (parses_features(node)) {
    for (const auto& [name, types] : parsed_features(node)) {
      if (name == result) return position;
      position += std::ssize(types);
    }
    return std::nullopt;
  }
  const std::vector<Result>* results = results_of(node.op);
  if (results == nullptr || results->size() == 1) return position;
  const auto found = std::ranges::find(*results, result, &Result::name);
  return found != results->end() && position == 0 ? std::optional(found - results->begin()) : std::nullopt;
}

std::optional<DataType> result_type(const NodeDef& node, int64_t index) {
  if (index < 0) return std::nullopt;
  if (parses_features(node)) {
    for (const auto& [name, types] : parsed_features(node)) {
      if (index < std::ssize(types)) return types[index];
      index -= std::ssize(types);
    }
    return std::nullopt;
  }
  const std::vector<Result>* results = results_of(node.op);
  if (results == nullptr) {
    for (const std::string_view name : {"dtype", "T"}) {
      if (const auto* type = find_attribute<DataType>(node, name)) return *type;
    }
    return std::nullopt;
  }
  if (results->size() > 1 && index >= std::ssize(*results)) return std::nullopt;
  const Result& result = (*results)[results->size() > 1 ? index : 0];
  if (const auto* type = find_attribute<DataType>(node, result.attribute)) return *type;
  return result.fallback != DataType::invalid ? std::optional(result.fallback) : std::nullopt;
}

std::optional<int64_t> required_rank(const NodeDef& node, int64_t input) {
  if (input < 0) return std::nullopt;
  for (const auto& [operators, ranks] : kRanks) {
    if (input < std::ssize(ranks) && ranks[input] != kOpen && is_among(node.op, operators)) return ranks[input];
  }
  return rank_from_attributes(node, input);
}

bool is_elementwise(std::string_view op) { return is_among(op, kElementwise); }

bool keeps_rank(const NodeDef& node, int64_t input) {
  if (node.op == "ConcatV2") {
    const auto* count = find_attribute<int64_t>(node, "N");
    return count != nullptr && input < *count;
  }
  if (node.op == "Concat" || node.op == "Split") return input > 0;
  return is_elementwise(node.op) || is_among(node.op, "BatchMatMul BatchMatMulV2 BatchMatMulV3 Select") ||
         (input == 0 && is_among(node.op, kShapedLikeFirstInput));
}

}  // namespace kiln::tensorflow
