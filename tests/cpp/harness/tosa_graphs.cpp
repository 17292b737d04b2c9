#include "harness/tosa_graphs.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "support/files.h"
#include "support/text.h"
#include "tosa/mlir.h"

namespace kiln::test {

using namespace tosa;

namespace {

TensorInfo parse_tensor(const std::string& word) {
  const auto integers = [](std::string_view text) {
    Ints values;
    for (const std::string& item : split(text, "<,>")) values.push_back(std::stoll(item));
    return values;
  };
  if (word.starts_with('<')) {
    const Ints values = integers(word);
    return {Element::shape, {std::ssize(values)}, Tensor::of_integers(DType::i64, {std::ssize(values)}, values)};
  }
  const size_t open = word.find('[');
  const size_t close = word.find(']');
  TensorInfo tensor{Element::boolean, integers(word.substr(open + 1, close - open - 1))};
  while (name_of(tensor.element) != word.substr(0, open)) {
    require(tensor.element != Element::fp8e5m2, "no type in {}", word);
    tensor.element = static_cast<Element>(static_cast<int>(tensor.element) + 1);
  }
  if (const std::vector<std::string> items = split(word.substr(close + 1), "=,"); !items.empty()) {
    std::vector<double> values(product(tensor.shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::stod(items[i % items.size()]);
    tensor.data = Tensor::of_reals(storage_of(tensor.element), tensor.shape, values);
  }
  return tensor;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

constexpr std::string_view kSeparator = "// -----\n";

}  // namespace

tosa::Graph one_operator(Opcode opcode, std::string_view operands, tosa::Attributes attributes) {
  Block block;
  Operator op{opcode, {}, {}, std::move(attributes), {}, {7}};
  bool is_output = false;
  for (const std::string& word : split(operands, " ")) {
    if (word == "->") {
      is_output = true;
      continue;
    }
    const auto id = static_cast<TensorId>(block.tensors.size());
    const TensorInfo& tensor = block.tensors.emplace_back(parse_tensor(word));
    const bool is_shape = tensor.element == Element::shape;
    (is_output ? op.outputs : op.inputs).push_back(id);
    if (is_output) {
      if (!is_shape) block.outputs.push_back(id);
    } else if (tensor.data) {
      block.operators.push_back({is_shape ? Opcode::const_shape : Opcode::constant, {}, {id}, {}, {}, {7}});
    } else {
      block.inputs.push_back(id);
    }
  }
  block.operators.push_back(std::move(op));
  return {std::move(block)};
}

Block passing(std::string_view operands, const TensorIds& results) {
  Block block = one_operator(Opcode::custom, operands).main;
  block.operators.pop_back();
  block.outputs = results;
  return block;
}

tosa::Graph with_regions(tosa::Graph graph, Block first, Block second) {
  graph.main.operators.back().regions = {std::move(first), std::move(second)};
  return graph;
}

tosa::Graph Pattern::with(Element input, Element weight, Element output, Element accumulator) const {
  std::string text = operands;
  replace_all(text, "A", name_of(input));
  replace_all(text, "B", name_of(weight));
  replace_all(text, "C", name_of(output));
  tosa::Attributes chosen = attributes;
  chosen.acc_type = accumulator;
  chosen.mode = input == output ? ResizeMode::nearest : ResizeMode::bilinear;
  chosen.scale32 = false;
  if (opcode == Opcode::table) replace_all(text, "[256]", input == Element::int16 ? "[513]" : "[256]");
  tosa::Graph graph = one_operator(opcode, text, chosen);
  if (!attributes.name.empty()) graph.variables.push_back({input, {2}, {}, attributes.name});
  return graph;
}

std::vector<Pattern> patterns() {
  using enum Opcode;
  const tosa::Attributes window{.kernel = {2, 2}, .stride = {2, 1}, .dilation = {1, 2}, .pad = {1, 0, 0, 1}};
  const tosa::Attributes volume{.stride = {1, 1, 1}, .dilation = {1, 1, 1}, .pad = {0, 0, 0, 0, 0, 1}};
  std::vector<Pattern> all = {
      {argmax, "A[2,3] -> C[2]", {.axis = 1}},
      {avg_pool2d, "A[1,5,4,2] A[1]=0 A[1]=0 -> A[1,3,4,2]", window},
      {max_pool2d, "A[1,5,4,2] -> A[1,3,4,2]", window},
      {conv2d, "A[1,5,4,2] B[3,2,2,2] C[3] A[1]=0 B[1]=0 -> C[1,3,3,3]", window},
      {conv3d, "A[1,2,3,4,2] B[3,2,2,2,2] C[1] A[1]=0 B[1]=0 -> C[1,1,2,4,3]", volume},
      {depthwise_conv2d, "A[1,5,4,2] B[2,2,2,3] C[6] A[1]=0 B[1]=0 -> C[1,3,3,6]", window},
      {transpose_conv2d, "A[1,5,4,2] B[3,2,2,2] C[3] A[1]=0 B[1]=0 -> C[1,11,6,3]", window},
      {fft2d, "A[3,2,4] A[3,2,4] -> A[3,2,4] A[3,2,4]"},
      {rfft2d, "A[3,2,4] -> A[3,2,3] A[3,2,3]"},
      {matmul, "A[2,3,4] A[2,4,5] A[1]=0 A[1]=0 -> C[2,3,5]"},
      {mul, "A[2,1] A[1,3] int8[1]=0 -> C[2,3]"},
      {table, "A[2] A[256]=0,1 -> C[2]"},
      {negate, "A[2] A[1]=0 A[1]=0 -> A[2]"},
      {select, "bool[2,1] A[1,3] A[1,1] -> A[2,3]"},
      {concat, "A[2,3] A[1,3] -> A[3,3]"},
      {pad, "A[2,3,1,2] <1,0,2,3,0,1,1,1> A[1]=1 -> A[3,8,2,4]"},
      {reshape, "A[1,1] <> -> A[]"},
      {slice, "A[2,3] <1,0> <1,2> -> A[1,2]"},
      {tile, "A[2,3] <2,1> -> A[4,3]"},
      {transpose, "A[2,3,4] -> A[4,2,3]", {.perms = {2, 0, 1}}},
      {gather, "A[2,5,3] int32[2,4] -> A[2,4,3]"},
      {scatter, "A[2,5,3] int32[2,4] A[2,4,3] -> A[2,5,3]"},
      {resize, "A[1,3,2,1] <4,2,3,1> <-1,0> <1,0> -> C[1,6,4,1]"},
      {cast, "A[2] -> C[2]"},
      {rescale, "A[2] int16[1]=1 int8[1]=2 A[1]=0 C[1]=0 -> C[2]"},
      {constant, "-> A[2]=0,1"},
      {variable_read, "-> A[2]", {.name = "v"}},
      {variable_write, "A[2] ->", {.name = "v"}},
  };
  const auto add_all = [&](Opcode first, Opcode last, const std::string& operands) {
    for (auto i = static_cast<int>(first); i <= static_cast<int>(last); ++i) {
      const auto opcode = static_cast<Opcode>(i);
      if (std::ranges::count(all, opcode, &Pattern::opcode) == 0) all.push_back({opcode, operands});
    }
  };
  add_all(clamp, tanh, "A[2] -> A[2]");
  add_all(add, sub, "A[2,1] A[1,3] -> A[2,3]");
  add_all(abs, sin, "A[] -> A[]");
  add_all(equal, greater_equal, "A[2,1] A[1,3] -> bool[2,3]");
  add_all(reduce_all, reduce_sum, "A[2,3] -> A[1,3]");
  add_all(reverse, reverse, "A[2] -> A[2]");
  add_all(identity, identity, "A[2] -> A[2]");
  return all;
}

void MlirOpt::add(const tosa::Graph& graph, const Device& device) { add(write_mlir(graph), device); }

void MlirOpt::add(std::string text, const Device& device) {
  const auto profile = [](Profile each) { return each == Profile::integer ? "pro_int" : "pro_fp"; };
  const auto extension = [](Extension each) { return to_lower(name_of(each).substr(4)); };
  // MLIR cannot read an empty list. Only the two transforms can tell it from this one.
  const std::string extensions = device.extensions.empty() ? "fft" : join(device.extensions, ", ", extension);
  text.insert(text.find('{'), fmt::format("attributes {{tosa.target_env = #tosa.target_env<specification_version = "
                                          "\"1.0\", level = {}, profiles = [{}], extensions = [{}]>}} ",
                                          device.level == Level::none ? "none" : "\"8k\"",
                                          join(device.profiles, ", ", profile), extensions));
  modules_.push_back(std::move(text));
}

std::vector<std::string> MlirOpt::run() {
  constexpr size_t kBatch = 300;  // mlir-opt's time grows faster than its file.
  std::vector<std::string> answers;
  for (size_t first = 0; first < modules_.size(); first += kBatch) {
    const size_t count = std::min(kBatch, modules_.size() - first);
    std::ranges::move(run(std::span(modules_).subspan(first, count)), std::back_inserter(answers));
  }
  return answers;
}

std::vector<std::string> MlirOpt::run(std::span<const std::string> batch) {
  const TemporaryDirectory directory;
  write_file(directory / "in.mlir", join(batch, kSeparator));
  const std::string command = fmt::format(
      "cd '{}' && mlir-opt-22 in.mlir --split-input-file --mlir-disable-threading --mlir-print-debuginfo "
      "--mlir-print-local-scope --mlir-print-op-on-diagnostic=false --tosa-validate=strict-op-spec-alignment >out.mlir "
      "2>errors.txt",
      (directory / "").string());
  const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe,bugprone-command-processor)
  errors_ += read_file(directory / "errors.txt").text();
  require(WIFEXITED(status) && WEXITSTATUS(status) <= 1, "mlir-opt-22 did not run to its end: {}",
          errors_.substr(errors_.size() - std::min<size_t>(errors_.size(), 4000)));
  require(errors_.find("tosa.target_env") == std::string::npos, "mlir-opt-22 did not understand a device: {}", errors_);

  const Bytes output = read_file(directory / "out.mlir");
  std::vector<std::string> modules;
  for (size_t start = 0; start <= output.size();) {
    const size_t end = std::min(output.text().find(kSeparator, start), output.size());
    modules.emplace_back(output.text().substr(start, end - start));
    start = end + kSeparator.size();
  }
  require(modules.size() == batch.size(), "mlir-opt-22 answered for {} of {} modules", modules.size(), batch.size());
  return modules;
}

}  // namespace kiln::test
