#include <kiln.h>

#include "driver/pipeline.h"
#include "import/tflite/import.h"
#include "import/tflite/listing.h"
#include "io/constant.h"
#include "load/session.h"
#include "report/check.h"
#include "report/page.h"
#include "report/tosa_export.h"
#include "report/trace.h"
#include "support/text.h"

struct kiln_library {
  kiln::Library library;
  std::mutex mutex{};
  std::weak_ptr<const kiln::LoadedModel> loaded{};  // Sessions share one mapping of the weights.
};

struct kiln_session {
  kiln::Session session;
};

namespace kiln {
namespace {

std::string& last_text() {
  thread_local std::string text;
  return text;
}

template <class Body>
kiln_result guarded(const Body& body) {
  try {
    body();
    return KILN_DONE;
  } catch (const Unsupported& refusal) {
    last_text() = refusal.what();
    return KILN_REFUSED;
  } catch (const std::bad_alloc&) {
    last_text() = "out of memory; check the model's shapes, or use a machine with more";
  } catch (const std::exception& error) {
    last_text() = error.what();
  }
  return KILN_FAILED;
}

template <class T>
T& given(T* pointer) {
  if (pointer == nullptr) fail("a required argument is NULL");
  return *pointer;
}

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

/// A number, or the lowest and the highest, which may be null.
std::pair<int64_t, int64_t> parse_bounds(const std::string& name, const Json& value) {
  const Json ends = value.is_array() ? value : Json::array({value, value});
  require(ends.size() == 2 && ends[0].is_number_integer() && (ends[1].is_number_integer() || ends[1].is_null()),
          "the dimension {} must be a number, or a pair of its lowest and highest, not {}", quote(name),
          to_text(value));
  return {ends[0].get<int64_t>(), ends[1].is_null() ? kLargestSymbol : ends[1].get<int64_t>()};
}

/// The options that only some functions take. Those that are not null are read.
struct FurtherOptions {
  tosa::Device* device = nullptr;
  std::string* html = nullptr;
};

/// A list of names, or one text that holds them.
std::string parse_names(const std::string& key, const Json& names) {
  if (names.is_null()) return "";
  if (names.is_string() && !names.get<std::string>().empty()) return names.get<std::string>();
  require(names.is_string() || (names.is_array() && std::ranges::all_of(names, &Json::is_string)),
          "the option {} must be a name or a list of names, not {}", key, to_text(names));
  return names.is_string() || names.empty() ? "none" : join(names.get<std::vector<std::string>>(), ",");
}

CompileOptions parse_options(const char* text, std::string& model_name, FurtherOptions further) {
  const Json json = Json::parse(text != nullptr ? text : "{}", nullptr, /*allow_exceptions=*/false);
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
  read("offload", options.offload, "'acl'");
  read("name", model_name, "a string");
  read("executor", options.executor, "'static' or 'dynamic'");
  std::map<std::string, std::vector<Json>> shapes;
  read("shapes", shapes, "a mapping from input names to lists of integers and names");
  for (const auto& [name, extents] : shapes) {
    Shape& shape = options.selection.shapes[name];
    for (const Json& extent : extents) shape.push_back(parse_extent(name, extent));
  }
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

Compilation start(const kiln_source* model, const char* options, FurtherOptions further = {}) {
  const kiln_source& source = given(model);
  ModelFile file = source.path != nullptr ? ModelFile::read(source.path)
                                          : ModelFile{"<bytes>", Bytes::copy_of(source.data, source.size)};
  CompileOptions parsed = parse_options(options, file.name, further);
  return {std::move(file), std::move(parsed)};
}

void write_beside_model(const Compilation& compilation, const Path& path, std::string_view content) {
  std::error_code absent;
  require(!std::filesystem::equivalent(compilation.file().path, path, absent),
          "{}: the output would replace the model; give it another name", path.string());
  write_file(path, content);
}

std::string list_mlir(Compilation& compilation, std::string_view dialect, bool elide_constants) {
  if (dialect == "tosa") return list_tosa(compilation, elide_constants);
  require(dialect == "tfl", "there is no dialect {}; choose from 'tfl', 'tosa'", quote(dialect));
  const Bytes& content = compilation.file().content;
  return in_context([&] { return compilation.name(); },
                    [&] {
                      require(tflite::is_model(content), "this is not a TFLite model; give a .tflite file");
                      return tflite::list_as_mlir(content, elide_constants);
                    });
}

std::vector<Tensor> copy_inputs(const LoadedModel& model, const kiln_buffer* buffers, int32_t count) {
  require(count == std::ssize(model.inputs()), "{}: the model takes {}, not {}", model.name(),
          counted(model.inputs().size(), "input"), count);
  std::vector<Tensor> tensors;
  for (const kiln_port& port : model.inputs()) {
    const kiln_buffer& buffer = (&given(buffers))[tensors.size()];
    const Ints extents = port.rank == 0 ? Ints() : Ints(&given(buffer.shape), buffer.shape + port.rank);
    require(buffer.byte_size == 0 || (buffer.byte_size > 0 && buffer.data != nullptr), "input {} has no data",
            quote(port.name));
    tensors.emplace_back(static_cast<DType>(port.dtype), extents, Bytes::copy_of(buffer.data, buffer.byte_size));
  }
  return tensors;
}

}  // namespace
}  // namespace kiln

using kiln::given;
using kiln::guarded;

const char* kiln_version() { return KILN_VERSION; }
const char* kiln_last_error() { return kiln::last_text().c_str(); }

kiln_result kiln_compile(const kiln_source* model, const char* options, kiln_library** library) {
  return guarded([&] {
    kiln_library*& result = given(library);
    result = new kiln_library{kiln::start(model, options).library()};
  });
}

kiln_result kiln_check(const kiln_source* model, const char* options, const char** report) {
  return guarded([&] {
    kiln::tosa::Device device;
    std::string html;
    kiln::Compilation compilation = kiln::start(model, options, {&device, &html});
    const kiln::Json result = kiln::check_model(compilation, device);
    if (!html.empty()) kiln::write_beside_model(compilation, html, kiln::format_page(result));
    kiln::last_text() = kiln::to_text(result);
    given(report) = kiln::last_text().c_str();
  });
}

kiln_result kiln_export_tosa(const kiln_source* model, const char* options, const char* path, const char** report) {
  return guarded([&] {
    kiln::tosa::Device device;
    kiln::Compilation compilation = kiln::start(model, options, {&device});
    const kiln::TosaExport exported = kiln::export_tosa(compilation, device, kiln::tosa_format_of(&given(path)));
    kiln::write_beside_model(compilation, path, exported.content.text());
    kiln::last_text() = kiln::to_text(exported.tosa);
    if (report != nullptr) *report = kiln::last_text().c_str();
  });
}

kiln_result kiln_list_mlir(const kiln_source* model, const char* options, const char* dialect,
                           int32_t elide_large_constants, const char** text) {
  return guarded([&] {
    kiln::Compilation compilation = kiln::start(model, options);
    kiln::last_text() = kiln::list_mlir(compilation, &given(dialect), elide_large_constants != 0);
    given(text) = kiln::last_text().c_str();
  });
}

kiln_result kiln_trace(const kiln_source* model, const char* options, const kiln_buffer* inputs, int32_t input_count,
                       kiln_layer_visitor visit, void* context) {
  return guarded([&] {
    kiln::Compilation compilation = kiln::start(model, options);
    const std::shared_ptr<const kiln::LoadedModel> loaded = compilation.library().load();
    const kiln::Trace trace =
        kiln::trace_model(compilation, loaded, kiln::copy_inputs(*loaded, inputs, input_count), 1);
    for (const auto* results : {&trace.layers, &trace.outputs}) {
      for (const kiln::LayerResult& result : *results) {
        const kiln::Tensor& value = result.value;
        const kiln_port port{result.name.c_str(),
                             "",
                             static_cast<int32_t>(value.dtype()),
                             static_cast<int32_t>(value.extents().size()),
                             value.extents().data(),
                             value.type().byte_size(),
                             0,
                             0};
        given(visit)(context, result.layer.c_str(), &port, value.bytes().data());
      }
    }
  });
}

const char* kiln_library_summary(const kiln_library* library) {
  return library != nullptr ? library->library.summary().c_str() : nullptr;
}

kiln_result kiln_library_save(const kiln_library* library, const char* path, const char* prefix) {
  return guarded([&] { given(library).library.save(&given(path), prefix != nullptr ? prefix : ""); });
}

void kiln_library_free(kiln_library* library) { delete library; }

kiln_result kiln_session_create(kiln_library* library, int32_t threads, kiln_session** session) {
  return kiln_session_create_on(library, "local", threads, session);
}

kiln_result kiln_session_open(const char* path, int32_t threads, kiln_session** session) {
  return kiln_session_open_on(path, "local", threads, session);
}

kiln_result kiln_session_create_on(kiln_library* library, const char* place, int32_t threads, kiln_session** session) {
  return guarded([&] {
    kiln_session*& result = given(session);
    if (kiln::Place elsewhere(&given(place)); !elsewhere.is_local()) {
      result = new kiln_session{{given(library).library.load(elsewhere), threads}};
      return;
    }
    const std::scoped_lock lock(given(library).mutex);
    std::shared_ptr<const kiln::LoadedModel> model = library->loaded.lock();
    if (model == nullptr) library->loaded = model = library->library.load();
    result = new kiln_session{{model, threads}};
  });
}

kiln_result kiln_session_open_on(const char* path, const char* place, int32_t threads, kiln_session** session) {
  return guarded([&] {
    kiln_session*& result = given(session);
    result = new kiln_session{{kiln::Place(&given(place)).load(&given(path), &given(path)), threads}};
  });
}

const kiln_model* kiln_session_model(const kiln_session* session) {
  return session != nullptr ? &session->session.model().descriptor() : nullptr;
}

kiln_result kiln_session_run(kiln_session* session, const kiln_buffer* inputs, const kiln_buffer* outputs) {
  return guarded([&] { given(session).session.run(inputs, outputs); });
}

kiln_result kiln_session_run_entry(kiln_session* session, int32_t entry, const kiln_buffer* inputs,
                                   const kiln_buffer* outputs, kiln_allocator allocate, void* context) {
  return guarded([&] {
    const int32_t count = given(session).session.model().descriptor().entry_count;
    kiln::require(entry >= 0 && entry < count, "there is no entry {}; the model has {}", entry, count);
    session->session.run(inputs, outputs, entry,
                         allocate != nullptr ? std::bind_front(allocate, context) : kiln::OutputAllocator());
  });
}

kiln_result kiln_session_reset(kiln_session* session) {
  return guarded([&] { given(session).session.reset(); });
}

void kiln_session_free(kiln_session* session) { delete session; }
