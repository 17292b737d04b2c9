#include "import/tensorflow/text_format.h"

#include <algorithm>
#include <charconv>
#include <protozero/pbf_writer.hpp>

#include "import/tensorflow/field_numbers.h"
#include "import/tensorflow/graph_def.h"
#include "import/tensorflow/text_scanner.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

enum class Form : uint8_t { ignored, message, string, integer, boolean, float32, float64, type };
using enum Form;

struct Field;
/// No message contains itself, which bounds the depth of parsing. A field without a name stands for all others.
using Message = std::vector<Field>;

struct Field {
  std::string_view name{};
  uint32_t number = 0;
  Form form = ignored;
  Message fields{};
};

Field nested(std::string_view name, uint32_t number, Message content) {
  return {name, number, message, std::move(content)};
}

Field map_of(std::string_view name, uint32_t number, Form key, Message value) {
  const Form form = value.empty() ? string : message;
  return nested(name, number, {{"key", fields::map::key, key}, {"value", fields::map::value, form, std::move(value)}});
}

Message shape_message() {
  return {nested("dim", fields::shape::dims, {{"size", fields::dim::size, integer}, {"name"}}),
          {"unknown_rank", fields::shape::unknown_rank, boolean}};
}

Message tensor_message() {
  namespace number = fields::tensor;
  return {{"dtype", number::dtype, type},
          nested("tensor_shape", number::shape, shape_message()),
          {"tensor_content", number::content, string},
          {"float_val", number::floats, float32},
          {"double_val", number::doubles, float64},
          {"int_val", number::ints, integer},
          {"string_val", number::strings, string},
          {"scomplex_val", number::complex_floats, float32},
          {"int64_val", number::int64s, integer},
          {"bool_val", number::booleans, boolean},
          {"dcomplex_val", number::complex_doubles, float64},
          {"half_val", number::halves, integer},
          {"uint32_val", number::uint32s, integer},
          {"uint64_val", number::uint64s, integer},
          {"version_number"},
          {"resource_handle_val"},
          {"variant_val"},
          {"float8_val"}};
}

Field attribute_map(uint32_t map_number) {
  namespace number = fields::attribute;
  const Message function = {{"name", fields::function_name::name, string}, {"attr"}};
  Message value = {{"s", number::string, string},
                   {"i", number::integer, integer},
                   {"f", number::real, float32},
                   {"b", number::boolean, boolean},
                   {"type", number::type, type},
                   nested("shape", number::shape, shape_message()),
                   nested("tensor", number::tensor, tensor_message())};
  Message list = value;
  list.push_back(nested("func", number::listed_function, function));
  value.insert(value.end(),
               {nested("func", number::function, function), nested("list", number::list, list), {"placeholder"}});
  return map_of("attr", map_number, string, value);
}

Message node_message() {
  namespace number = fields::node;
  return {{"name", number::name, string},
          {"op", number::op, string},
          {"input", number::inputs, string},
          attribute_map(number::attributes),
          {"device"},
          {"experimental_debug_info"},
          {"experimental_type"}};
}

Message function_message() {
  namespace number = fields::function;
  const Message argument = {{"name", fields::argument::name, string}, {"type", fields::argument::type, type}, {}};
  return {nested("signature", number::signature,
                 {{"name", fields::op::name, string},
                  nested("input_arg", fields::op::arguments, argument),
                  nested("output_arg", fields::op::results, argument),
                  {}}),
          nested("node_def", number::nodes, node_message()),
          map_of("ret", number::returns, string, {}),
          map_of("control_ret", number::control_returns, string, {}),
          attribute_map(number::attributes),
          map_of("arg_attr", number::argument_attributes, integer,
                 {attribute_map(fields::argument_attributes::attributes)}),
          {"resource_arg_unique_id"}};
}

Message graph_message() {
  namespace number = fields::graph;
  return {
      nested("node", number::nodes, node_message()),
      nested(
          "library", number::library,
          {nested("function", fields::library::functions, function_message()), {"gradient"}, {"registered_gradients"}}),
      nested("versions", number::versions, {{"producer", fields::versions::producer, integer}, {}}),
      {"version"},
      {"debug_info"}};
}

Message meta_graph_message() {
  namespace number = fields::meta_graph;
  const Message tensor = {{"name", fields::tensor_info::name, string},
                          {"dtype", fields::tensor_info::dtype, type},
                          nested("tensor_shape", fields::tensor_info::shape, shape_message()),
                          {}};
  const Message signature = {map_of("inputs", fields::signature::inputs, string, tensor),
                             map_of("outputs", fields::signature::outputs, string, tensor),
                             {}};
  const Message collection = {
      nested("node_list", fields::collection::node_list, {{"value", fields::node_list::value, string}}), {}};
  return {nested("meta_info_def", number::info, {{"tags", fields::meta_info::tags, string}, {}}),
          nested("graph_def", number::graph, graph_message()),
          nested("saver_def", number::saver, {{"restore_op_name", fields::saver::restore_op, string}, {}}),
          map_of("collection_def", number::collections, string, collection),
          map_of("signature_def", number::signatures, string, signature),
          {"asset_file_def"},
          {"object_graph_def"}};
}

Message message_of(Container container) {
  if (container == Container::graph) return graph_message();
  if (container == Container::meta_graph) return meta_graph_message();
  return {nested("meta_graphs", fields::saved_model::meta_graphs, meta_graph_message()),
          {"saved_model_schema_version"}};
}

std::optional<int64_t> parse_whole(std::string_view word) {
  const bool negative = word.starts_with('-');
  if (negative) word.remove_prefix(1);
  const bool hexadecimal = word.starts_with("0x") || word.starts_with("0X");
  if (hexadecimal) word.remove_prefix(2);
  const int base = hexadecimal ? 16 : word.starts_with('0') ? 8 : 10;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base);
  if (error != std::errc() || end != word.end()) return std::nullopt;
  return static_cast<int64_t>(negative ? -value : value);
}

std::optional<double> parse_real(std::string_view word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  const std::string_view suffix(end, word.end());
  if (error != std::errc() || !(suffix.empty() || suffix == "f" || suffix == "F")) return std::nullopt;
  return value;
}

std::optional<int64_t> parse_boolean(std::string_view word) {
  if (word == "true" || word == "True" || word == "t" || word == "1") return 1;
  if (word == "false" || word == "False" || word == "f" || word == "0") return 0;
  return std::nullopt;
}

std::optional<int64_t> parse_type(std::string_view word) {
  if (!word.starts_with("DT_")) return parse_whole(word);
  std::string name = to_lower(word.substr(3, word.size() - (word.ends_with("_REF") && word.size() > 7 ? 7 : 3)));
  if (name == "float") name = "float32";
  if (name == "double") name = "float64";
  if (name == "half") name = "float16";
  constexpr auto kLast = static_cast<int32_t>(DataType::uint64);
  for (int32_t number = 0; number <= kLast; ++number) {
    if (name == name_of(static_cast<DataType>(number))) return number;
  }
  // Types narrower than a byte and 8-bit floats are sound, and refused by the node that needs one.
  const bool exotic =
      name.starts_with("float8") || name.starts_with("float4") || name.ends_with("int4") || name.ends_with("int2");
  return exotic ? std::optional<int64_t>(kLast + 1) : std::nullopt;
}

class Transcoder {
 public:
  explicit Transcoder(std::string_view text) : scanner_(text) {}

  /// `closing` is 0 for the outermost message.
  std::string read_message(const Message& known, char closing) {
    std::string encoded;
    protozero::pbf_writer writer(encoded);
    while (closing == 0 ? !scanner_.at_end() : !scanner_.accept(closing)) {
      const Field& field = read_name(known);
      scanner_.accept(':');
      if (field.form == ignored) {
        scanner_.skip_value();
      } else if (!scanner_.accept('[')) {
        read_value(field, writer);
      } else if (!scanner_.accept(']')) {
        do read_value(field, writer);
        while (scanner_.accept(','));
        if (!scanner_.accept(']')) scanner_.reject("expected ']'");
      }
      if (!scanner_.accept(',')) scanner_.accept(';');
    }
    return encoded;
  }

 private:
  const Field& read_name(const Message& known) {
    const std::string_view name = scanner_.word();
    if (name.empty()) scanner_.reject(scanner_.at_end() ? "the text ends too soon" : "expected the name of a field");
    for (const Field& field : known) {
      if (field.name == name || field.name.empty()) return field;
    }
    std::vector<std::string> names;
    for (const Field& field : known) names.emplace_back(field.name);
    scanner_.reject(fmt::format("there is no field {} here ({})", quote(name), suggest(name, names)));
  }

  template <class T>
  T read_word(const Field& field, std::optional<T> (*parse)(std::string_view)) {
    const std::string_view word = scanner_.word();
    const std::optional<T> value = parse(word);
    if (!value) scanner_.reject(fmt::format("{} is no value for {}", quote(word), field.name));
    return *value;
  }

  void read_value(const Field& field, protozero::pbf_writer& writer) {
    switch (field.form) {
      case string: return writer.add_string(field.number, scanner_.string());
      case integer: return writer.add_int64(field.number, read_word(field, parse_whole));
      case boolean: return writer.add_int64(field.number, read_word(field, parse_boolean));
      case type: return writer.add_int64(field.number, read_word(field, parse_type));
      case float32: return writer.add_float(field.number, static_cast<float>(read_word(field, parse_real)));
      case float64: return writer.add_double(field.number, read_word(field, parse_real));
      default: break;
    }
    const bool angled = scanner_.accept('<');
    if (!angled && !scanner_.accept('{')) scanner_.reject(fmt::format("expected '{{' after {}", field.name));
    writer.add_message(field.number, read_message(field.fields, angled ? '>' : '}'));
  }

  TextScanner scanner_;
};

}  // namespace

std::optional<Container> container_of_text(std::string_view text) {
  TextScanner scanner(text);
  const std::string_view name = scanner.word();
  if (!scanner.accept(':') && !scanner.accept('{') && !scanner.accept('<')) return std::nullopt;
  for (const Container container : {Container::graph, Container::meta_graph, Container::saved_model}) {
    if (std::ranges::count(message_of(container), name, &Field::name) > 0) return container;
  }
  return std::nullopt;
}

Bytes text_to_binary(std::string_view text, Container container) {
  const auto binary = std::make_shared<const std::string>(Transcoder(text).read_message(message_of(container), 0));
  return {binary, std::as_bytes(std::span(*binary))};
}

}  // namespace kiln::tensorflow
