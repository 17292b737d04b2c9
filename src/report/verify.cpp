#include "report/verify.h"

#include <cmath>
#include <limits>

#include "interpret/interpreter.h"
#include "passes/integer_forms.h"
#include "report/table.h"
#include "support/text.h"

namespace kiln {
namespace {

using NamedTensors = std::map<std::string, Tensor>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Keeps a copy of each named result as its launch ends, before its memory is used again.
struct Recorder {
  const Entry& entry;
  std::map<int, Tensor> results{};

  static void observe(void* context, int32_t index, void* const* operands) {
    auto& self = *static_cast<Recorder*>(context);
    const Launch& launch = self.entry.launches[index];
    if (!launch.result || !launch.result->view.is_static() || !launch.operands[kOutputOperand].is_static()) return;
    const View& view = launch.result->view;
    const std::byte* buffer = static_cast<const std::byte*>(operands[kOutputOperand]) -
                              launch.operands[kOutputOperand].offset.constant() * size_of(view.dtype);
    TensorBuffer copy(view.dtype, to_extents(view.extents));
    copy_elements(buffer, view, copy.element(0), {0, view.dtype, view.extents, dense_strides(view.extents)});
    self.results[index] = std::move(copy).finish();
  }
};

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

/// An 8-bit tensor's own values, from the form in which it was stored for its reader.
Tensor plus_offset(const Tensor& stored, int64_t offset, DType dtype) {
  Ints values = stored.integers();
  for (int64_t& value : values) value += offset;
  return Tensor::of_integers(dtype, stored.extents(), values);
}

Json compare(const std::string& name, const Tensor& got, const Tensor& expected, double tolerance) {
  const double error = difference(got, expected);
  Json result = {{"name", name}, {"matches", error <= (is_float(got.dtype()) ? tolerance : 0)}, {"error", error}};
  if (got.type() != expected.type())
    result["note"] = fmt::format("it is {}, not {}", to_string(got.type()), to_string(expected.type()));
  return result;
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

Json verify_model(Compilation& compilation, const std::shared_ptr<const LoadedModel>& model,
                  const std::vector<Tensor>& inputs, const VerifyOptions& options) {
  const Plan& plan = compilation.plan();
  const Entry& entry = plan.entries.front();
  Recorder recorder{entry};
  kiln_options instance_options = with_threads(options.threads);
  instance_options.observer = Recorder::observe;
  instance_options.observer_context = &recorder;
  const Tensors results = Instance(model, instance_options).run(inputs);

  const Module& source = compilation.imported().module;
  const NamedTensors expected = options.expected.empty() ? interpret(source, inputs) : options.expected;
  Json first_difference;
  const auto check = [&](const std::string& name, const Tensor& got, const Provenance& provenance) {
    Json comparison = compare(name, got, expected.at(name), options.tolerance);
    if (!comparison["matches"] && first_difference.is_null()) {
      first_difference = comparison;
      first_difference["layer"] = describe(plan.sources, provenance, "the input or constant");
    }
    return comparison;
  };

  int layers = 0;
  for (const auto& [index, tensor] : recorder.results) {
    const Launch& launch = entry.launches[index];
    if (!launch.result) continue;
    const auto [name, offset] = split_offset_name(launch.result->name);
    if (!expected.contains(name)) continue;
    const bool in_other_form = name != launch.result->name;
    check(name, in_other_form ? plus_offset(tensor, offset, expected.at(name).dtype()) : tensor, launch.provenance);
    ++layers;
  }
  Json outputs = Json::array();
  const Graph& graph = source.functions.front().body;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = entry.outputs[i].port.name;
    const Node* producer = graph.producer(graph.outputs()[i]);
    if (expected.contains(name))
      outputs.push_back(check(name, results[i], producer != nullptr ? producer->provenance : Provenance{}));
  }
  require(layers > 0 || !outputs.empty(),
          "{}: none of the expected arrays names an output or a layer's result; name them as `kiln run -o` does",
          compilation.name());
  return {{"model", compilation.name()},
          {"matches", first_difference.is_null()},
          {"reference", options.expected.empty() ? "interpreter" : "expected"},
          {"tolerance", options.tolerance},
          {"layers_compared", layers},
          {"outputs", outputs},
          {"first_difference", first_difference}};
}

std::string format_verification(const Json& report) {
  std::vector<Row> rows;
  for (const Json& output : report["outputs"]) {
    rows.push_back(
        {output["matches"] ? "ok" : "DIFFERS", printable(output["name"].get<std::string>()), format_error(output)});
  }
  const std::string model = report["model"];
  const char* reference = report["reference"] == "interpreter" ? "the reference interpreter" : "the expected arrays";
  const std::string table = format_table(rows, "lll");
  if (report["matches"]) {
    return table + fmt::format("{} matches {} in {} and {}.\n", model, reference, counted(rows.size(), "output"),
                               counted(report["layers_compared"], "layer"));
  }
  const Json& first = report["first_difference"];
  return table + fmt::format("{} differs from {}, first at {}: {} (floats may differ by {:g}).\n", model, reference,
                             first["layer"].get<std::string>(), format_error(first), report["tolerance"].get<double>());
}

}  // namespace kiln
