#include "import/onnx/refusals.h"

#include <algorithm>

#include "import/onnx/lowerings.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

constexpr Refusal kRefusals[] = {
    {"it works on text", "handle the text outside the model and name this node's results in --inputs",
     "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"},
    {"it decodes the bytes of a file, which have no fixed size",
     "decode them before the model and name this node's result in --inputs", "ImageDecoder"},
    {"it draws random numbers, and a library's results follow from its inputs and state alone",
     "draw them outside the model and name this node's result in --inputs",
     "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"},
    {"it works on numbers that are packed into a few bits", "export the weights as 8-bit integers or floats",
     "DequantizePacked Pack Unpack"},
    {"it is a preview, whose meaning may still change", "inline its function with onnx.inliner", "", "ai.onnx.preview"},
    {"it belongs to classical machine learning, and Tensorkiln compiles neural networks",
     "cut it off with --inputs or --outputs, or convert it to tensor operators", "", "ai.onnx.ml"},
    {"it trains a model", "export the model for inference", "", "ai.onnx.preview.training"},
};

}  // namespace

std::span<const Refusal> all_refusals() { return kRefusals; }

void refuse_operator(std::string_view domain, std::string_view op) {
  for (const Refusal& refusal : kRefusals) {
    if (refusal.domain == domain &&
        (refusal.operators.empty() || std::ranges::count(split(refusal.operators, " "), op) > 0))
      unsupported("{}; {}", refusal.reason, refusal.remedy);
  }
  constexpr std::string_view kRemedy = "export the model without it, or cut it off with --inputs or --outputs";
  if (std::ranges::count(all_lowerings(), domain, &Lowering::domain) == 0)
    unsupported("its domain {} is not known, and the model does not define the operator; {}", quote(domain), kRemedy);
  unsupported("this operator is not supported; {}", kRemedy);
}

void check_opset(std::string_view domain, int64_t opset) {
  require(opset > 0, "the model imports no opset for its domain {}; export the model again", quote(domain));
}

}  // namespace kiln::onnx
