#include "import/jobs/read.h"

#include <cmath>

#include "import/jobs/members.h"

namespace kiln::jobs {
namespace {

constexpr int64_t kOpenExtent = -1;
constexpr int64_t kOpenRank = -2;

struct Style {
  Purpose purpose;
  bool is_fuzzy;
  /// Descriptors are as a single operator's must be, with keys that those of a fused kernel lack.
  bool is_complete = false;
};

DType read_dtype(const Json& json) {
  const bool has_only_twin = find_member(json, "dtype") == nullptr && find_member(json, "data_type") != nullptr;
  const auto name = required<std::string>(json, has_only_twin ? "data_type" : "dtype");
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  if (name == "int4" || name == "complex64" || name == "complex128") unsupported("{} is not supported", name);
  fail("{} is no type", quote(name));
}

Layout layout_named(std::string_view format) {
  if (format == "NCHW") return Layout::nchw;
  return format == "NHWC" ? Layout::nhwc : Layout::unstated;
}

void read_layouts(const Json& json, const std::string& format, Descriptor& tensor) {
  const Layout original = layout_named(text_or_empty(json, "ori_format"));
  tensor.stored = layout_named(format);
  if (tensor.stored == Layout::unstated && format != "ND")
    unsupported("the format {} is not supported; use ND, NCHW or NHWC", quote(format));
  // NCHW is what clients call any original format by default, so it says nothing about an ND tensor.
  if (tensor.stored == Layout::unstated && original == Layout::nhwc) tensor.stored = original;
  tensor.logical = tensor.stored;
  if (!tensor.shape || tensor.shape->size() != 4 || tensor.stored == Layout::unstated) return;
  if (original == Layout::unstated || original == tensor.stored) return;

  const Ints& shape = *tensor.shape;
  const Ints reordered = original == Layout::nchw ? Ints{shape[0], shape[3], shape[1], shape[2]}
                                                  : Ints{shape[0], shape[2], shape[3], shape[1]};
  const Ints stated = value_or(json, "ori_shape", reordered);
  require(stated == reordered || stated == shape, "the shape {} is not the original shape {} in {}", to_string(shape),
          to_string(stated), format);
  if (stated == reordered) tensor.logical = original;
}

/// Leaves -1 at exactly those axes that can have several extents.
void read_ranges(const Json& json, bool is_fuzzy, Descriptor& tensor) {
  Ints& shape = *tensor.shape;
  for (const int64_t extent : shape)
    tensor.ranges.push_back(extent == kOpenExtent ? std::pair(int64_t{0}, kLargestSymbol) : std::pair(extent, extent));
  const Json* ranges = find_member(json, "range");
  if (ranges == nullptr || ranges->empty() || (!is_fuzzy && std::ranges::count(shape, kOpenExtent) == 0)) return;
  expect(ranges->is_array() && ranges->size() == shape.size(), "range", *ranges, "one [min, max] for each axis");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Json& range = (*ranges)[axis];
    const Ints ends = read_as<Ints>("range", range);
    expect(ends.size() == 2 && ends[0] >= 0 && ends[0] <= kLargestSymbol && (ends[1] == -1 || ends[1] >= ends[0]),
           "range", range, "[min, max] in ascending order, with a max of -1 for no bound");
    const int64_t high = ends[1] == -1 ? kLargestSymbol : std::min(ends[1], kLargestSymbol);
    require(shape[axis] == kOpenExtent || (shape[axis] >= ends[0] && shape[axis] <= high),
            "the extent {} is outside its range {}", shape[axis], to_string(ends));
    if (shape[axis] != kOpenExtent && !is_fuzzy) continue;
    tensor.ranges[axis] = {ends[0], high};
    shape[axis] = ends[0] == high ? high : kOpenExtent;
  }
}

Descriptor read_descriptor(const Json& json, size_t slot, Style style) {
  expect(json.is_object(), "a descriptor", json, "an object");
  Descriptor tensor{text_or_empty(json, "name"), slot};
  const bool is_valid = style.is_complete ? required<bool>(json, "valid") : value_or(json, "valid", true);
  tensor.is_omitted = !is_valid || member(json, "shape") == "NULL";
  if (tensor.is_omitted) return tensor;
  if (style.is_complete) {
    required<std::string>(json, "name");
    required<Ints>(json, "ori_shape");
    for (const char* key : {"format", "ori_format", "dtype", "param_type"})
      require(!required<std::string>(json, key).empty(), "{} is empty", quote(key));
    const Json& kind = json["param_type"];
    expect(kind == "required" || kind == "optional" || kind == "dynamic", "param_type", kind,
           "required, optional or dynamic");
  }

  tensor.dtype = read_dtype(json);
  const bool is_logical = style.purpose == Purpose::select_format;
  const Ints shape = required<Ints>(json, is_logical && json.contains("ori_shape") ? "ori_shape" : "shape");
  if (shape != Ints{kOpenRank}) {
    require(std::ranges::all_of(shape, [](int64_t extent) { return extent >= kOpenExtent; }),
            "the shape {} has a negative extent other than -1", to_string(shape));
    tensor.shape = shape;
  }
  read_layouts(json, is_logical ? "ND" : value_or<std::string>(json, "format", "ND"), tensor);
  if (tensor.shape && !is_logical) read_ranges(json, style.is_fuzzy, tensor);
  if (const Json* value = find_member(json, "const_value"); value != nullptr && is_integer(tensor.dtype))
    tensor.constant = read_as<Ints>("const_value", value->is_array() ? *value : Json::array({*value}));
  return tensor;
}

/// Calls `visit(descriptor, position)` for each one under `key`, those of a variadic operand included.
void for_each_descriptor(const Json& entry, const std::string& key, const auto& visit) {
  const Json& slots = list_member(entry, key);
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    in_context([&] { return fmt::format("{}[{}]", key, slot); },
               [&] {
                 if (!slots[slot].is_array()) return visit(slots[slot], slot);
                 for (const Json& part : slots[slot]) visit(part, slot);
               });
  }
}

std::vector<Descriptor> read_outputs(const Json& entry, Style style) {
  std::vector<Descriptor> outputs;
  for_each_descriptor(entry, "output_desc", [&](const Json& json, size_t /*slot*/) {
    const int64_t index = style.is_complete ? std::ssize(outputs) : value_or<int64_t>(json, "output_index", -1);
    const size_t slot = index < 0 ? outputs.size() : index;
    const auto original = std::ranges::find(outputs, slot, &Descriptor::slot);
    if (original == outputs.end()) {
      outputs.push_back(read_descriptor(json, slot, style));
      return;
    }
    require(member(json, "shape") == Json::array(), "two descriptors have the output_index {}", slot);
    original->is_exported = true;
  });
  return outputs;
}

void append_numbers(const Json& value, std::vector<double>& numbers) {
  if (value.is_array()) {
    for (const Json& part : value) append_numbers(part, numbers);
  } else if (value == "inf" || value == "-inf") {
    numbers.push_back(value == "inf" ? INFINITY : -INFINITY);
  } else {
    numbers.push_back(value.is_boolean() ? static_cast<double>(value.get<bool>()) : read_as<double>("value", value));
  }
}

Attribute read_attribute(std::string name, size_t position, const Json& value) {
  Attribute attribute{std::move(name), position};
  if (value.is_string() && value != "inf" && value != "-inf") {
    attribute.text = value.get<std::string>();
  } else {
    append_numbers(value, attribute.numbers);
  }
  return attribute;
}

std::vector<Attribute> read_attributes(const Json& entry, Purpose purpose) {
  std::vector<Attribute> attributes;
  Json values = Json::array();
  const bool has_names = find_member(entry, "attrs") != nullptr;
  for (size_t i = 0; has_names && i < list_member(entry, "attrs").size(); ++i) {
    const Json& json = entry["attrs"][i];
    in_context([&] { return fmt::format("attrs[{}]", i); },
               [&] {
                 if (!value_or(json, "valid", true)) return;
                 attributes.push_back(read_attribute(text_or_empty(json, "name"), i, member(json, "value")));
                 values.push_back(json["value"]);
               });
  }
  if (find_member(entry, "attr_desc") == nullptr || (has_names && purpose == Purpose::compile)) return attributes;
  // Where the two lists agree, the one with names also tells which positions were skipped.
  const Json& described = list_member(entry, "attr_desc");
  if (described == values) return attributes;
  attributes.clear();
  for (size_t i = 0; i < described.size(); ++i) {
    if (described[i].is_null()) continue;
    attributes.push_back(in_context([&] { return fmt::format("attr_desc[{}]", i); },
                                    [&] { return read_attribute("", i, described[i]); }));
  }
  return attributes;
}

bool says_what_is_valid(const Json& entry) {
  bool says = false;
  for (const char* key : {"input_desc", "output_desc"})
    for_each_descriptor(entry, key, [&](const Json& json, size_t /*slot*/) { says |= json.contains("valid"); });
  return says;
}

Entry read_entry(const Json& json, Style style) {
  Entry entry{required<std::string>(json, "type"), text_or_empty(json, "name"), text_or_empty(json, "func_name")};
  // For their own operators, clients name a folder here, which need not exist.
  const Path module = text_or_empty(json, "py_module_path");
  if (std::error_code absent; std::filesystem::is_regular_file(module, absent)) entry.file = module;
  for_each_descriptor(json, "input_desc", [&](const Json& descriptor, size_t slot) {
    entry.inputs.push_back(read_descriptor(descriptor, slot, style));
  });
  entry.outputs = read_outputs(json, style);
  entry.attributes = read_attributes(json, style.purpose);
  return entry;
}

}  // namespace

OpList read_op_list(const Json& content, Purpose purpose) {
  const Json& items = list_member(content, "op_list");
  const auto has = [](const char* key, const char* text) {
    return [=](const Json& item) { return item.contains(key) && item[key] == text; };
  };
  const auto is_data = has("type", "Data");
  const size_t operators = items.size() - std::ranges::count_if(items, is_data);
  require(operators > 0, "'op_list' holds no operator");

  OpList list;
  list.is_fuzzy = std::ranges::any_of(items, has("build_type", "fuzzily_build"));
  for (size_t i = 0; i < items.size(); ++i) {
    const Json& item = items[i];
    const auto read = [&] {
      Style style{purpose, list.is_fuzzy};
      if (!is_data(item)) {
        style.is_complete = operators == 1 && (items.size() == 1 || says_what_is_valid(item));
        list.entries.push_back(read_entry(item, style));
        list.asks_dynamic |= value_or(item, "unknown_shape", false) || value_or(item, "is_dynamic_impl", false);
      } else if (operators > 1) {
        for_each_descriptor(item, "output_desc", [&](const Json& json, size_t slot) {
          Descriptor tensor = read_descriptor(json, slot, style);
          if (tensor.name.empty()) tensor.name = text_or_empty(item, "name");
          if (!tensor.is_omitted) list.data.push_back(std::move(tensor));
        });
      }
    };
    in_context([&] { return fmt::format("op_list[{}]", i); }, read);
  }
  return list;
}

}  // namespace kiln::jobs
