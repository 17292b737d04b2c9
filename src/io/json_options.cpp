#include "io/json_options.h"

#include <algorithm>

#include "io/constant.h"
#include "io/shape_text.h"
#include "remote/place.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kShapesForm = "a mapping from input names to lists of integers and names";

/// A number; null or -1 for an open axis; or a name.
Dim parse_extent(const std::string& input, const Json& extent) {
  if (extent.is_null()) return -1;
  if (extent.is_number_integer() && extent.get<int64_t>() >= -1) return extent.get<int64_t>();
  require(
      extent.is_string() && !extent.get<std::string>().empty() &&
          to_identifier(extent.get<std::string>()) == extent.get<std::string>(),
      "the shape for {} holds {}; give numbers, None or -1 for open axes, and names of letters, digits and underscores",
      quote(input), to_text(extent));
  return Dim::symbol(extent.get<std::string>());
}

/// A list of extents, or one text as --shape takes it.
Shape parse_shape(const std::string& input, const Json& value) {
  if (value.is_string()) {
    try {
      return shape_from_text(value.get<std::string>());
    } catch (const Error& error) {
      fail("the shape for {}: {}; write it as '1x224x224x3', or to name axes as 'batch,224,224,3'", quote(input),
           error.what());
    }
  }
  if (!value.is_array()) fail("the option shapes must be {}, not {}", kShapesForm, to_text(Json{{input, value}}));
  Shape shape;
  for (const Json& extent : value) shape.push_back(parse_extent(input, extent));
  return shape;
}

/// A number, or the lowest and the highest, which may be null.
std::pair<int64_t, int64_t> parse_bounds(const std::string& name, const Json& value) {
  const Json ends = value.is_array() ? value : Json::array({value, value});
  require(ends.size() == 2 && ends[0].is_number_integer() && (ends[1].is_number_integer() || ends[1].is_null()),
          "the dimension {} must be a number, or a pair of its lowest and highest, not {}", quote(name),
          to_text(value));
  return {ends[0].get<int64_t>(), ends[1].is_null() ? kLargestSymbol : ends[1].get<int64_t>()};
}

/// A list of names, or one text that holds them.
std::string parse_names(const std::string& key, const Json& names) {
  if (names.is_null()) return "";
  if (names.is_string() && !names.get<std::string>().empty()) return names.get<std::string>();
  require(names.is_string() || (names.is_array() && std::ranges::all_of(names, &Json::is_string)),
          "the option {} must be a name or a list of names, not {}", key, to_text(names));
  return names.is_string() || names.empty() ? "none" : join(names.get<std::vector<std::string>>(), ",");
}

}  // namespace

CompileOptions read_options(const Json& json, std::string& model_name, FurtherOptions further) {
  require(json.is_object(), "the options must be a JSON object");
  CompileOptions options;
  std::vector<std::string> known;
  const auto read = [&](const std::string& key, auto& field, std::string_view expected) {
    known.push_back(key);
    try {
      if (json.contains(key) && !json[key].is_null()) json[key].get_to(field);
    } catch (const Json::exception&) {
      fail("the option {} must be {}, not {}", key, expected, to_text(json[key]));
    }
  };
  read("target", options.target, "a string");
  std::string on = "local";
  read("on", on, "a string");
  read("offload", options.offload, "a string such as 'acl' or 'vulkan'");
  read("name", model_name, "a string");
  read("executor", options.executor, "'static' or 'dynamic'");
  std::map<std::string, Json> shapes;
  read("shapes", shapes, kShapesForm);
  for (const auto& [name, shape] : shapes) options.selection.shapes[name] = parse_shape(name, shape);
  std::map<std::string, Json> dims;
  read("dims", dims, "a mapping from names to numbers or pairs of them");
  for (const auto& [name, value] : dims) options.selection.dims[name] = parse_bounds(name, value);
  std::map<std::string, Json> constants;
  read("constants", constants, "a mapping from input names to values");
  for (const auto& [name, value] : constants) {
    options.selection.constants[name] =
        in_context([&] { return "the constant for " + quote(name); }, [&] { return constant_from_json(value); });
  }
  read("states", options.states, "a mapping from input names to output names");
  Json batch;
  read("batch", batch, "an integer");
  require(batch.is_null() || batch.is_number_integer(), "the option batch must be an integer, not {}", to_text(batch));
  if (!batch.is_null()) options.batch = batch.get<int64_t>();
  read("dtype", options.dtype, "'float32', 'float16' or 'int8'");
  read("inputs", options.selection.inputs, "a list of names");
  read("outputs", options.selection.outputs, "a list of names");
  read("signature", options.selection.signature, "a string");
  read("strict", options.strict, "true or false");
  read("precision", options.precision, "'float32', 'bfloat16' or 'float16'");
  read("opt_level", options.opt_level, "an integer");
  read("disabled_passes", options.disabled_passes, "a list of names");
  read("dump_passes", options.dump_passes, "a folder's path");
  read("host", options.host, "a string");
  read("cache", options.use_cache, "true or false");
  read("workers", options.workers, "an integer");
  std::string records;
  read("records", records, "a file's path");
  if (!records.empty()) options.records = {records};
  if (further.place != nullptr) *further.place = on;
  std::map<std::string, std::string> custom_ops;
  read("custom_ops", custom_ops, "a mapping from operators' names to FUNCTION or FILE:FUNCTION");
  for (const auto& [name, binding] : custom_ops) options.bind_custom_op(name, binding);
  if (further.html != nullptr) read("html", *further.html, "a file's path");
  if (further.device != nullptr) {
    const auto names = [&](const std::string& key) {
      return parse_names(known.emplace_back(key), json.value(key, Json()));
    };
    const std::string profiles = names("tosa_profile");
    const std::string extensions = names("tosa_extensions");
    *further.device = tosa::parse_device(profiles, extensions, names("tosa_level"));
  }
  for (const auto& [key, value] : json.items()) {
    require(std::ranges::count(known, key) > 0, "there is no option {}; {}", quote(key), suggest(key, known));
  }
  options.target = Place(on).choose_target(options.target);
  return options;
}

}  // namespace kiln
