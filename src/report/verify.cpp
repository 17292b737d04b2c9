#include "report/verify.h"

#include <cmath>
#include <limits>

#include "interpret/interpreter.h"
#include "report/table.h"
#include "report/trace.h"
#include "support/text.h"

namespace kiln {
namespace {

using NamedTensors = std::map<std::string, Tensor>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

NamedTensors interpret(const Module& module, const std::vector<Tensor>& inputs) {
  const Function& function = module.functions.front();
  NamedTensors tensors;
  std::map<std::string, int> definitions;
  const Tensors outputs = Interpreter(module).run(function, inputs, [&](const std::string& name, const Tensor& value) {
    tensors[name] = value;
    ++definitions[name];
  });
  // A name that two tensors share identifies neither.
  std::erase_if(tensors, [&](const auto& entry) { return definitions[entry.first] > 1; });
  for (size_t i = 0; i < outputs.size(); ++i) tensors[function.outputs[i].name] = outputs[i];
  return tensors;
}

Json compare(const std::string& name, const Tensor& got, const Tensor& expected, double tolerance) {
  const double error = difference(got, expected);
  Json result = {{"name", name}, {"matches", error <= (is_float(got.dtype()) ? tolerance : 0)}, {"error", error}};
  if (got.type() != expected.type())
    result["note"] = fmt::format("it is {}, not {}", to_string(got.type()), to_string(expected.type()));
  return result;
}

double usual_tolerance(const Graph& graph) {
  double tolerance = VerifyOptions().tolerance;
  for (const Node& node : graph.nodes()) {
    for (const Graph& region : node.regions) tolerance = std::max(tolerance, usual_tolerance(region));
    if (node.op != Op::cast) continue;
    const DType to = node.attrs<CastAttrs>().to;
    if (to == DType::f16 || to == DType::bf16) tolerance = std::max(tolerance, to == DType::f16 ? 0x1p-7 : 0x1p-4);
  }
  return tolerance;
}

std::string format_error(const Json& comparison) {
  return comparison.contains("note") ? comparison["note"].get<std::string>()
                                     : fmt::format("error {:.2g}", comparison["error"].get<double>());
}

}  // namespace

double difference(const Tensor& got, const Tensor& expected) {
  if (got.type() != expected.type()) return kInfinity;
  double largest = 0;
  double magnitude = 0;
  for (int64_t i = 0, count = got.size(); i < count; ++i) {
    const double a = got.real(i);
    const double b = expected.real(i);
    if (std::isfinite(b)) magnitude = std::max(magnitude, std::abs(b));
    if (a != b && !(std::isnan(a) && std::isnan(b)))
      largest = std::isfinite(a - b) ? std::max(largest, std::abs(a - b)) : kInfinity;
    if (!is_float(got.dtype()) && got.integer(i) != expected.integer(i)) largest = std::max(largest, 1.0);
  }
  // Against a tensor of next to nothing, rounding noise would count as a large share.
  constexpr double kSmallestMagnitude = 1e-3;
  return is_float(got.dtype()) ? largest / std::max(magnitude, kSmallestMagnitude) : largest;
}

double usual_tolerance(Compilation& compilation) {
  constexpr double kHalfPrecisionBound = 2e-2;
  const std::string& precision = compilation.options().precision;
  const Module& module = precision == "bfloat16" ? compilation.optimized() : compilation.imported().module;
  return std::max(usual_tolerance(module.functions.front().body), precision == "float16" ? kHalfPrecisionBound : 0);
}

Json verify_model(Compilation& compilation, const std::shared_ptr<const LoadedModel>& model,
                  const std::vector<Tensor>& inputs, const VerifyOptions& options) {
  const Trace trace = trace_model(compilation, model, inputs, options.threads);

  const Module& source = compilation.imported().module;
  const NamedTensors expected = options.expected.empty() ? interpret(source, inputs) : options.expected;
  Json first_difference;
  const auto check = [&](const LayerResult& result) {
    const Tensor& wanted = expected.at(result.name);
    const Tensor& value = result.value;
    Json comparison = compare(
        result.name, result.is_widened ? Tensor::of_integers(wanted.dtype(), value.extents(), value.integers()) : value,
        wanted, options.tolerance);
    if (!comparison["matches"] && first_difference.is_null()) {
      first_difference = comparison;
      first_difference["layer"] = result.layer;
    }
    return comparison;
  };

  int layers = 0;
  for (const LayerResult& layer : trace.layers) {
    if (!expected.contains(layer.name)) continue;
    check(layer);
    ++layers;
  }
  Json outputs = Json::array();
  for (const LayerResult& output : trace.outputs) {
    if (expected.contains(output.name)) outputs.push_back(check(output));
  }
  Json shapes = Json::object();
  for (size_t i = 0; i < inputs.size(); ++i) shapes[model->inputs()[i].name] = inputs[i].extents();
  require(layers > 0 || !outputs.empty(),
          "{}: none of the expected arrays names an output or a layer's result; name them as `kiln run -o` does",
          compilation.name());
  Json report = {{"model", compilation.name()},
                 {"device", trace.device.name},
                 {"on", model->place().empty() ? "local" : model->place()},
                 {"matches", first_difference.is_null()},
                 {"reference", options.expected.empty() ? "interpreter" : "expected"},
                 {"tolerance", options.tolerance},
                 {"input_shapes", shapes},
                 {"layers_compared", layers},
                 {"outputs", outputs},
                 {"first_difference", first_difference}};
  if (!trace.device.fallback_reason.empty()) report["fallback_reason"] = trace.device.fallback_reason;
  return report;
}

std::string format_verification(const Json& report) {
  std::vector<Row> rows;
  for (const Json& output : report["outputs"]) {
    rows.push_back(
        {output["matches"] ? "ok" : "DIFFERS", printable(output["name"].get<std::string>()), format_error(output)});
  }
  const std::string model = report["model"];
  const char* reference = report["reference"] == "interpreter" ? "the reference interpreter" : "the expected arrays";
  std::string table = format_table(rows, "lll");
  if (report["device"] != "cpu")
    table += fmt::format("The partitions ran on {}.\n", report["device"].get<std::string>());
  if (report.contains("fallback_reason"))
    table += fmt::format("Only the CPU's kernels were checked: no shader ran, because {}.\n",
                         report["fallback_reason"].get<std::string>());
  if (report["matches"]) {
    return table + fmt::format("{} matches {} in {} and {}.\n", model, reference, counted(rows.size(), "output"),
                               counted(report["layers_compared"], "layer"));
  }
  const Json& first = report["first_difference"];
  return table + fmt::format("{} differs from {}, first at {}: {} (floats may differ by {:g}).\n", model, reference,
                             first["layer"].get<std::string>(), format_error(first), report["tolerance"].get<double>());
}

}  // namespace kiln
