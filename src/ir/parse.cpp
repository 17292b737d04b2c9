#include <algorithm>
#include <cctype>

#include "ir/infer.h"
#include "ir/scanner.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr int kMaxNesting = 64;

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Module parse() {
    return in_context([&] { return fmt::format("line {}", in_.line()); }, [&] { return read_module(); });
  }

  Shape parse_shape() {
    Shape shape;
    read_list("[", "]", [&] { shape.push_back(read_dim()); });
    return shape;
  }

 private:
  using Scope = std::map<std::string_view, Value>;

  struct Definition {
    std::string_view label;
    std::string name;
    std::optional<Type> type;
  };

  template <class ReadItem>
  void read_list(std::string_view open, std::string_view close, const ReadItem& read_item) {
    in_.expect(open);
    if (in_.accept(close)) return;
    do {
      read_item();
    } while (in_.accept(","));
    in_.expect(close);
  }

  template <class Read>
  auto nested(const Read& read) {
    require(++depth_ <= kMaxNesting, "the text nests deeper than {} levels", kMaxNesting);
    auto result = read();
    --depth_;
    return result;
  }

  Dim read_factor() {
    if (in_.accept("-")) return nested([&] { return read_factor(); }) * -1;
    if (std::isdigit(static_cast<unsigned char>(in_.peek())) != 0) return in_.integer();
    const std::string_view name = in_.peek() == '(' ? "" : in_.word();
    if (in_.peek() != '(') return Dim::symbol(name);
    Shape operands;
    read_list("(", ")", [&] { operands.push_back(nested([&] { return read_dim(); })); });
    require(operands.size() == (name.empty() ? 1 : 2), "a dimension's brackets hold {}",
            counted(operands.size(), "value"));
    if (name.empty()) return operands[0];
    if (name == "either") return either(operands[0], operands[1]);
    require(name == "max" || name == "min", "{} is not max, min or either", quote(name));
    return name == "max" ? max(operands[0], operands[1]) : min(operands[0], operands[1]);
  }

  Dim read_term() {
    Dim term = read_factor();
    while (true) {
      if (in_.accept("*")) {
        term = term * read_factor();
      } else if (in_.accept("/")) {
        term = floor_div(term, read_factor());
      } else {
        return term;
      }
    }
  }

  Dim read_dim() {
    Dim sum = read_term();
    while (in_.accept("+") || in_.peek() == '-') sum = sum + read_signed_term();
    return sum;
  }

  /// The sign applies to the whole term: a - b / 2 is not a + (-b) / 2.
  Dim read_signed_term() { return in_.accept("-") ? read_term() * -1 : read_term(); }

  void read(int64_t& value) { value = in_.integer(); }
  void read(Dim& value) { value = read_dim(); }
  void read(double& value) { value = in_.real(); }
  void read(std::string& value) { value = in_.string(); }

  void read(bool& value) {
    value = in_.accept("true");
    if (!value && !in_.accept("false")) in_.fail_expecting("true or false");
  }

  void read(DType& dtype) {
    const std::string_view name = in_.word();
    const std::optional<DType> parsed = parse_dtype(name);
    if (!parsed) fail("{} is not an element type", quote(name));
    dtype = *parsed;
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void read(Enum& value) {
    const std::string_view name = in_.word();
    const auto names = enum_names(value);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) fail("unknown value {}; {}", quote(name), suggest(name, {names.begin(), names.end()}));
    value = static_cast<Enum>(found - names.begin());
  }

  void read(Ints& values) {
    values.clear();
    read_list("[", "]", [&] { values.push_back(in_.integer()); });
  }

  void read(Shape& shape) {
    shape.clear();
    read_list("[", "]", [&] { shape.push_back(read_dim()); });
  }

  void read(Type& type) {
    type.is_list = in_.accept("list");
    if (type.is_list) in_.expect("<");
    read(type.dtype);
    read(type.shape);
    if (type.is_list) in_.expect(">");
    check_type(type);
  }

  void read(std::vector<Type>& types) {
    types.clear();
    read_list("[", "]", [&] { read(types.emplace_back()); });
  }

  void read(Tensor& tensor) {
    Type type;
    read(type);
    std::vector<std::byte> bytes;
    if (in_.peek() == '"') {
      const std::string digits = in_.string();
      for (size_t i = 0; i < digits.size(); i += 2) {
        bytes.push_back(std::byte{hex_byte(std::string_view(digits).substr(i))});
      }
    } else {
      read_list("[", "]", [&] {
        std::byte* element = &*bytes.insert(bytes.end(), size_of(type.dtype), std::byte{});
        if (is_float(type.dtype)) {
          write_real(type.dtype, element, type.dtype == DType::f64 ? in_.real() : in_.real32());
        } else {
          write_integer(type.dtype, element, in_.integer());
        }
      });
    }
    tensor = Tensor(type.dtype, type.extents(), Bytes(std::move(bytes)));
  }

  /// Fields that are left out keep their defaults.
  template <class Record>
  void read_fields(Record& record) {
    if (in_.peek() != '{') return;
    read_list("{", "}", [&] {
      const std::string_view key = in_.word();
      in_.expect("=");
      std::vector<std::string> known;
      auto visit = [&](std::string_view name, auto& field) {
        known.emplace_back(name);
        if (name == key) read(field);
      };
      Record::fields(record, visit);
      if (std::ranges::count(known, key) == 0) fail("unknown attribute {}; {}", quote(key), suggest(key, known));
    });
  }

  Definition read_definition() {
    in_.expect("%");
    Definition definition{in_.word(), {}, {}};
    if (in_.peek() == '"') definition.name = in_.string();
    if (in_.accept(":")) read(definition.type.emplace());
    return definition;
  }

  static void define(Graph& graph, Scope& scope, const Definition& definition, Value value) {
    require(scope.emplace(definition.label, value).second, "%{} is defined twice", definition.label);
    if (definition.type && *definition.type != graph.type(value)) {
      fail("%{} is {}, not {}", definition.label, to_string(graph.type(value)), to_string(*definition.type));
    }
    graph.set_name(value, definition.name);
  }

  Values read_uses(const Scope& scope) {
    Values values;
    read_list("(", ")", [&] {
      in_.expect("%");
      const std::string_view label = in_.word();
      require(scope.contains(label), "%{} is used before it is defined", label);
      values.push_back(scope.at(label));
    });
    return values;
  }

  void read_node(Graph& graph, Scope& scope) {
    std::vector<Definition> results;
    if (in_.peek() == '%') {
      do {
        results.push_back(read_definition());
      } while (in_.accept(","));
      in_.expect("=");
    }
    const std::string_view name = in_.word();
    const std::optional<Op> op = parse_op(name);
    if (!op) fail("{} is not an operator", quote(name));

    Node node{*op, read_uses(scope), info(*op).default_attributes()};
    std::visit([this](auto& attributes) { read_fields(attributes); }, node.attributes);
    if (in_.accept("from")) read(node.provenance);
    while (in_.accept("graph")) node.regions.push_back(nested([&] { return read_graph(); }));

    const Values outputs = graph.add_node(std::move(node)).outputs;
    require(outputs.size() == results.size(), "{} has {}", name, counted(outputs.size(), "result"));
    for (size_t i = 0; i < outputs.size(); ++i) define(graph, scope, results[i], outputs[i]);
  }

  Graph read_graph() {
    Graph graph;
    Scope scope;
    read_list("(", ")", [&] {
      const Definition input = read_definition();
      if (!input.type) fail("the input %{} needs a type", input.label);
      define(graph, scope, input, graph.add_input(*input.type));
    });
    in_.expect("{");
    while (!in_.accept("return")) read_node(graph, scope);
    graph.set_outputs(read_uses(scope));
    in_.expect("}");
    return graph;
  }

  Function read_function() {
    Function function{in_.string()};
    while (in_.accept("input")) read_fields(function.inputs.emplace_back());
    while (in_.accept("output")) read_fields(function.outputs.emplace_back());
    in_.expect("graph");
    function.body = read_graph();
    return function;
  }

  Module read_module() {
    in_.expect(kTextMagic);
    const int64_t version = in_.integer();
    require(version == kTextVersion,
            "this is version {} of the text form, and this release reads {}; upgrade Tensorkiln", version,
            kTextVersion);
    Module module;
    while (in_.accept("source")) read_fields(module.sources.emplace_back());
    while (in_.accept("dim")) read_fields(module.dims.emplace_back());
    while (in_.accept("state")) read_fields(module.state.emplace_back());
    while (!in_.at_end()) {
      in_.expect("function");
      module.functions.push_back(read_function());
    }
    return module;
  }

  Scanner in_;
  int depth_ = 0;
};

}  // namespace

Shape parse_shape(std::string_view text) { return Parser(text).parse_shape(); }

Module parse_module(std::string_view text) {
  Module module = Parser(text).parse();
  verify(module);
  return module;
}

}  // namespace kiln
