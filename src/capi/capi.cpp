#include <kiln.h>

#include "codegen/resolve_target.h"
#include "driver/records.h"
#include "import/tflite/import.h"
#include "import/tflite/listing.h"
#include "io/json_options.h"
#include "load/session.h"
#include "report/check.h"
#include "report/declarations.h"
#include "report/inspect.h"
#include "report/page.h"
#include "report/tosa_export.h"
#include "report/trace.h"
#include "support/fields.h"
#include "support/interrupt.h"
#include "support/parse_json.h"
#include "support/text.h"
#include "tune/tuner.h"

struct kiln_library {
  kiln::Library library;
  std::string report;
  std::recursive_mutex mutex{};  // A signal handler may open a session while its thread is opening one.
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

Json parse_object(const char* text) { return parse_json(text != nullptr ? text : "{}"); }

ModelFile read_source(const kiln_source* model) {
  const kiln_source& source = given(model);
  return source.path != nullptr ? ModelFile::read(source.path)
                                : ModelFile::from_memory("<bytes>", Bytes::copy_of(source.data, source.size));
}

Compilation start(const kiln_source* model, const char* options, FurtherOptions further = {}, Json* notices = nullptr) {
  ModelFile file = read_source(model);
  CompileOptions parsed = read_options(parse_object(options), file.name, further);
  if (notices != nullptr) parsed.on_notice = [notices](const std::string& notice) { notices->push_back(notice); };
  return {std::move(file), std::move(parsed)};
}

kiln_library* hand_over(Library library, const Json& notices) {
  Json report = describe_origin(library);
  report["notices"] = notices;
  return new kiln_library{std::move(library), to_text(report)};
}

void write_beside_model(const Compilation& compilation, const Path& path, std::string_view content) {
  std::error_code absent;
  require(!std::filesystem::equivalent(compilation.file().path, path, absent),
          "{}: the output would replace the model; give it another name", path.string());
  check_interrupt_at_once();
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

Json tune_source(const kiln_source* model, const char* options, const kiln_tuning& tuning) {
  ModelFile file = read_source(model);
  std::string on;
  CompileOptions compiling = read_options(parse_object(options), file.name, {.place = &on});
  require(compiling.records.size() == 1, "tuning needs the option records: a file's path");
  Json notices = Json::array();
  compiling.on_notice = [&](const std::string& notice) { notices.push_back(notice); };
  tune::TuneOptions settings{.seconds = tuning.seconds,
                             .threads = std::max(tuning.threads, 1),
                             .records = std::exchange(compiling.records, {})[0],
                             .share = tuning.share,
                             .shares = std::max(tuning.shares, 1)};
  if (tuning.inputs != nullptr)
    settings.make_inputs = [&](const LoadedModel& loaded) {
      return copy_inputs(loaded, tuning.inputs, tuning.input_count);
    };
  settings.on_progress = [&](const tune::Progress& progress) {
    require(tuning.progress == nullptr ||
                tuning.progress(tuning.context, progress.seconds, progress.candidates, progress.kept) == 0,
            "{}: tuning was stopped; the records hold all that was measured", file.name);
  };
  Compilation compilation(file, std::move(compiling));
  Place place(on);
  Json report = tune::tune_model(compilation, place, settings);
  report["notices"] = notices;
  return report;
}

}  // namespace
}  // namespace kiln

using kiln::given;
using kiln::guarded;

const char* kiln_version() { return KILN_VERSION; }
const char* kiln_last_error() { return kiln::last_text().c_str(); }

void kiln_set_interrupt_check(kiln_interrupt_check check, void* context) { kiln::set_interrupt_check(check, context); }

kiln_result kiln_compile(const kiln_source* model, const char* options, kiln_library** library) {
  return guarded([&] {
    kiln_library*& result = given(library);
    kiln::Json notices = kiln::Json::array();
    kiln::Library compiled = kiln::start(model, options, {}, &notices).library();
    result = kiln::hand_over(std::move(compiled), notices);
  });
}

kiln_result kiln_pin_options(const char* options, const char** pinned) {
  return guarded([&] {
    kiln::Json json = kiln::parse_object(options);
    std::string name;
    const kiln::CompileOptions parsed = kiln::read_options(json, name);
    json.erase("on");
    json["target"] = parsed.target;
    if (parsed.host.empty()) json["host"] = kiln::codegen::describe_host();
    kiln::last_text() = kiln::to_text(json);
    given(pinned) = kiln::last_text().c_str();
  });
}

kiln_result kiln_tune(const kiln_source* model, const char* options, const kiln_tuning* tuning, const char** report) {
  return guarded([&] {
    kiln::last_text() = kiln::to_text(kiln::tune_source(model, options, given(tuning)));
    if (report != nullptr) *report = kiln::last_text().c_str();
  });
}

kiln_result kiln_append_records(const char* path, const char* lines) {
  return guarded([&] { kiln::append_records(&given(path), kiln::parse_records(&given(lines), "the new records")); });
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

kiln_result kiln_describe(const kiln_source* model, const char* options, const char** description) {
  return guarded([&] {
    kiln::last_text() = kiln::to_text(kiln::describe_declarations(kiln::start(model, options).file()));
    given(description) = kiln::last_text().c_str();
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

const char* kiln_library_report(const kiln_library* library) {
  return library != nullptr ? library->report.c_str() : nullptr;
}

kiln_result kiln_library_pack(const kiln_library* library, kiln_writer write, void* context) {
  return guarded([&] {
    std::vector<kiln::Bytes> fields = given(library).library.parts().to_fields();
    fields.insert(fields.begin(),
                  {kiln::Bytes::copy_of(library->library.name()), kiln::Bytes::copy_of(library->report)});
    for (const kiln::Bytes& piece : kiln::join_fields(std::move(fields)))
      given(write)(context, piece.data(), piece.size());
  });
}

kiln_result kiln_library_unpack(const void* data, size_t size, kiln_library** library) {
  return guarded([&] {
    kiln_library*& result = given(library);
    kiln::in_context([] { return "the packed library"; },
                     [&] {
                       const std::vector<kiln::Bytes> fields = kiln::split_fields(kiln::Bytes::copy_of(data, size));
                       kiln::require(fields.size() > 2, "it is cut short");
                       result = new kiln_library{{std::string(fields[0].text()),
                                                  kiln::Library::Parts::from_fields(std::span(fields).subspan(2))},
                                                 std::string(fields[1].text())};
                     });
  });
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

const char* kiln_session_device(const kiln_session* session) {
  return session != nullptr ? session->session.device().name.c_str() : nullptr;
}

const char* kiln_session_fallback_reason(const kiln_session* session) {
  return session != nullptr ? session->session.device().fallback_reason.c_str() : nullptr;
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
