#include "import/tensorflow/reader.h"

#include <algorithm>
#include <cctype>

#include "import/common/wire.h"
#include "import/tensorflow/decode.h"
#include "import/tensorflow/field_numbers.h"
#include "import/tensorflow/restore.h"
#include "import/tensorflow/text_format.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// If `text` starts with a nested field of this number, removes it and gives as much of it as there is.
/// It never throws, so that a file that is cut short is still recognised.
std::optional<std::string_view> take_field(std::string_view& text, uint32_t number) {
  constexpr size_t kLongestSize = 5;
  if (!text.starts_with(static_cast<char>(number << 3U | 2U))) return std::nullopt;
  std::string_view rest = text.substr(1);
  if (std::ranges::none_of(rest.substr(0, kLongestSize), [](uint8_t byte) { return byte < 0x80; })) return std::nullopt;
  const uint64_t size = take_varint(rest);
  const std::string_view payload = rest.substr(0, size);
  text = rest.substr(payload.size());
  return payload;
}

bool starts_as_graph(std::string_view text) {
  std::string_view node = take_field(text, fields::graph::nodes).value_or("");
  if (!take_field(node, fields::node::name)) return false;
  const std::string_view op = take_field(node, fields::node::op).value_or("");
  return !op.empty() && std::ranges::all_of(op, [](uint8_t symbol) { return std::isgraph(symbol) != 0; });
}

bool starts_as_meta_graph(std::string_view text) {
  take_field(text, fields::meta_graph::info);
  return starts_as_graph(take_field(text, fields::meta_graph::graph).value_or(""));
}

std::optional<Container> container_of_binary(std::string_view text) {
  constexpr std::string_view kSavedModelVersion1 = "\x08\x01\x12";
  if (text.starts_with(kSavedModelVersion1)) return Container::saved_model;
  if (starts_as_graph(text)) return Container::graph;
  if (starts_as_meta_graph(text)) return Container::meta_graph;
  if (starts_as_meta_graph(take_field(text, fields::saved_model::meta_graphs).value_or("")))
    return Container::saved_model;
  return std::nullopt;
}

std::vector<std::string> strings_of(const Bytes& message, uint32_t number) {
  std::vector<std::string> strings;
  for (const Bytes& value : repeated_field(message, number)) strings.emplace_back(value.text());
  return strings;
}

/// Tags beside "serve" mark a variant for an accelerator, so the graph with the fewest is taken.
Bytes serving_graph(const Bytes& saved_model) {
  const std::vector<Bytes> graphs = repeated_field(saved_model, fields::saved_model::meta_graphs);
  require(!graphs.empty(), "the SavedModel holds no graph; export it again");
  if (graphs.size() == 1) return graphs.front();
  std::multimap<size_t, Bytes> serving;
  std::vector<std::string> tag_sets;
  for (const Bytes& graph : graphs) {
    const std::vector<std::string> tags =
        strings_of(bytes_field(graph, fields::meta_graph::info), fields::meta_info::tags);
    if (std::ranges::count(tags, "serve") > 0) serving.emplace(tags.size(), graph);
    tag_sets.push_back(quote(join(tags, ",")));
  }
  require(!serving.empty(), "the SavedModel's graphs are tagged {}; export one with the tag 'serve'",
          join(tag_sets, " and "));
  return serving.begin()->second;
}

std::vector<std::string> collection(const Bytes& meta_graph, std::string_view name) {
  for (const Bytes& entry : repeated_field(meta_graph, fields::meta_graph::collections)) {
    const auto [key, value] = map_entry(entry);
    if (key == name) return strings_of(bytes_field(value, fields::collection::node_list), fields::node_list::value);
  }
  return {};
}

/// Sorted by key, unless `order` lists the keys.
std::vector<SignatureTensor> decode_ports(const Bytes& signature, uint32_t number,
                                          const std::vector<std::string>& order) {
  std::vector<SignatureTensor> ports;
  for (const Bytes& entry : repeated_field(signature, number)) {
    const auto [key, info] = map_entry(entry);
    const std::vector<Bytes> shapes = repeated_field(info, fields::tensor_info::shape);
    ports.push_back({key, std::string(bytes_field(info, fields::tensor_info::name).text()),
                     decode_type(integer_field(info, fields::tensor_info::dtype)),
                     shapes.empty() ? PartialShape() : decode_shape(shapes.back())});
  }
  std::ranges::sort(
      ports, {}, [&](const SignatureTensor& port) { return std::pair(std::ranges::find(order, port.key), port.key); });
  return ports;
}

Model read_meta_graph(const Bytes& message, std::string format, const Path& checkpoint_prefix) {
  Model model{std::move(format), decode_graph(bytes_field(message, fields::meta_graph::graph))};
  for (const std::string_view name : {"saved_model_main_op", "legacy_init_op"}) {
    if (model.initializers.empty()) model.initializers = collection(message, name);
  }
  // The Python package writes these, to keep the order of a function's arguments and results.
  const std::vector<std::string> input_order = collection(message, "tensorkiln_inputs");
  const std::vector<std::string> output_order = collection(message, "tensorkiln_outputs");
  for (const Bytes& entry : repeated_field(message, fields::meta_graph::signatures)) {
    const auto [name, encoded] = map_entry(entry);
    Signature signature{decode_ports(encoded, fields::signature::inputs, input_order),
                        decode_ports(encoded, fields::signature::outputs, output_order)};
    if (name == "__saved_model_init_op" && !signature.outputs.empty())
      model.initializers = {signature.outputs[0].tensor};
    if (!name.starts_with("__saved_model_")) model.signatures[name] = std::move(signature);
  }
  const Bytes restore_op = bytes_field(bytes_field(message, fields::meta_graph::saver), fields::saver::restore_op);
  model.variables = restore_variables(model.graph, std::string(restore_op.text()), checkpoint_prefix);
  return model;
}

}  // namespace

bool is_model(const Bytes& content) { return container_of_binary(content.text()) || container_of_text(content.text()); }

Model read_model(const Bytes& content, const Path& path) {
  const std::optional<Container> binary = container_of_binary(content.text());
  const std::optional<Container> container = binary ? binary : container_of_text(content.text());
  require(container.has_value(), "this is not a TensorFlow model");
  const Bytes message = binary ? content : text_to_binary(content.text(), *container);
  if (container == Container::graph) return {"graph_def", decode_graph(message)};
  // A saver writes PREFIX.meta beside the checkpoint PREFIX.
  if (container == Container::meta_graph) return read_meta_graph(message, "graph_def", Path(path).replace_extension());
  return read_meta_graph(serving_graph(message), "saved_model",
                         path.empty() ? path : path.parent_path() / "variables/variables");
}

}  // namespace kiln::tensorflow
