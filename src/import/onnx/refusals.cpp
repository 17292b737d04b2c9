#include "import/onnx/refusals.h"

#include <algorithm>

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
    {"it belongs to classical machine learning, and Tensorkiln compiles neural networks",
     "cut it off with --inputs or --outputs, or convert it to tensor operators", "", "ai.onnx.ml"},
    {"it trains a model", "export the model for inference", "", "ai.onnx.preview.training"},
};

}  // namespace

std::span<const Refusal> all_refusals() { return kRefusals; }

const Refusal* find_refusal(std::string_view domain, std::string_view op) {
  for (const Refusal& refusal : kRefusals) {
    if (refusal.domain != domain) continue;
    if (refusal.operators.empty() || std::ranges::count(split(refusal.operators, " "), op) > 0) return &refusal;
  }
  return nullptr;
}

}  // namespace kiln::onnx
