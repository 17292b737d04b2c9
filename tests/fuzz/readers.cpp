#include "readers.h"

#include <cstring>

#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "driver/records.h"
#include "import/archive/gzip.h"
#include "import/jobs/import.h"
#include "import/jobs/members.h"
#include "import/jobs/read.h"
#include "import/onnx/decode.h"
#include "import/tensorflow/checkpoint.h"
#include "import/tensorflow/reader.h"
#include "import/tensorflow/sorted_table.h"
#include "import/tflite/import.h"
#include "import/tflite/listing.h"
#include "io/labels.h"
#include "io/metadata.h"
#include "io/npy.h"
#include "io/orientation.h"
#include "io/pnm.h"
#include "io/shape_text.h"
#include "ir/limits.h"
#include "ir/text.h"
#include "report/check.h"
#include "report/declarations.h"
#include "serve/handlers.h"
#include "support/parse_json.h"
#include "tosa/flatbuffer.h"

namespace kiln::fuzz {
namespace {

/// The importer, and for one input in four the rest of `kiln check`, which is far slower: the passes, the planner and
/// the TOSA legaliser.
void check(const Bytes& model) {
  Compilation compilation({"model", model}, {.target = "x86-64-v3", .use_cache = false, .workers = 1});
  compilation.imported();
  if (std::hash<std::string_view>()(model.text()) % 4 == 0) format_check(check_model(compilation, {}));
}

void read_tflite(const Bytes& input) {
  if (!tflite::is_model(input)) return;
  attempt([&] { describe_declarations({"model", input}); });
  attempt([&] { tflite::list_as_mlir(input, /*elide_constants=*/true); });
  attempt([&] { stated_scaling(input, "image"); });
  attempt([&] { packed_labels(input, "scores"); });
  check(input);
}

void read_onnx(const Bytes& input) {
  if (!onnx::is_model(input)) return;
  attempt([&] { describe_declarations({"model", input}); });
  check(input);
}

void read_tensorflow(const Bytes& input) {
  if (tensorflow::is_model(input)) check(input);
}

void read_tosa(const Bytes& input) {
  if (tosa::is_flatbuffer(input)) check(input);
}

void read_ir(const Bytes& input) {
  const std::string text = print_module(parse_module(input.text()));
  if (print_module(parse_module(text)) != text) internal_error("the text changes on its way through the parser");
  check(input);
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// A table around one block, which ends with the byte that says how it is compressed. No mutation of a whole file
/// would get past its checksums.
std::string table_around(std::string_view block) {
  const auto with_checksum = [](std::string_view text) {
    return std::string(text) + bytes_of(tensorflow::masked_crc32c(text));
  };
  const auto varint = [](size_t value) {
    return std::string{static_cast<char>(value | 0x80U), static_cast<char>(value >> 7U | 0x80U),
                       static_cast<char>(value >> 14U)};
  };
  const std::string index = std::string("\0\0\4\0", 4) + varint(block.size() - 1) + std::string(5, '\0');
  std::string footer = std::string(2, '\0') + varint(block.size() + 4) + varint(index.size() - 1);
  footer.resize(40);
  return with_checksum(block) + with_checksum(index) + footer + bytes_of(uint64_t{0xdb4775248b80fb57});
}

/// The input is the index, or a block of it, then a mark, and then the data.
void read_checkpoint(const Bytes& input) {
  constexpr std::string_view kMark = "<data>";
  const size_t mark = input.text().find(kMark);
  if (mark == 0 || mark == std::string_view::npos) return;
  Bytes index = input.slice(0, mark);
  if (!tensorflow::is_sorted_table(index)) index = Bytes::copy_of(table_around(index.text()));
  const std::map<std::string, Bytes> entries = tensorflow::read_sorted_table(index);

  const ConstantBudget budget;
  static const TemporaryDirectory folder;
  write_file(folder / "variables.index", index.text());
  write_file(folder / "variables.data-00000-of-00001", input.text().substr(mark + kMark.size()));
  tensorflow::Checkpoint checkpoint(folder / "variables");
  for (const auto& [key, entry] : entries) {
    for (const char* part : {"", "4 6 1,2:-"}) attempt([&] { checkpoint.read(key, part).to_tensor(); });
  }
}

void read_arrays(const Bytes& input) {
  if (is_npz(input)) decode_npz(input);
  if (!is_npy(input)) return;
  const Tensor tensor = decode_npy(input);
  if (decode_npy(Bytes::copy_of(encode_npy(tensor))) != tensor) internal_error("an array changes when it is saved");
}

/// All that comes with a model, but for the pictures that stb decodes.
void read_companions(const Bytes& input) {
  if (archive::is_gzip(input) || archive::is_archive(input)) {
    ModelFile::from_memory("model", input);
  } else if (is_pnm(input)) {
    decode_pnm(input, 3);
  } else if (is_picture(input)) {
    upright({3, 2, std::vector<uint8_t>(18)}, input);
  } else {
    attempt([&] { shape_from_text(input.text()); });
    const LabelFile labels = parse_labels(input.text());
    labels.for_classifier(3);
    labels.for_detector();
  }
}

void read_target(const Bytes& input) {
  const std::string_view text = input.text();
  const size_t end = std::min(text.find('\n'), text.size());
  for (const Target& target :
       codegen::resolve_targets(text.substr(0, end), text.substr(std::min(end + 1, text.size()))))
    to_string(target);
}

void read_tuning_records(const Bytes& input) {
  const std::vector<Record> records = parse_records(input.text(), "records");
  const Target target = codegen::resolve_target("x86-64-v3");
  choices_for(target, records);
  foreign_records_notices("records", records, std::array{cpu_in_records(target)});
}

/// As the server reads a request, up to where it would write files.
void read_job(const Bytes& input) {
  const Json request = parse_json(input.text());
  if (!request.is_object()) return;
  const auto type = jobs::required<std::string>(request, "job_type");
  const Json& content = jobs::object_member(request, "job_content");
  serve::Reply reply;
  const serve::Settings settings =
      type == "Initialize" ? serve::Settings::read(content, reply) : serve::Settings().for_job(content, reply);
  for (const serve::Handler& handler : serve::handlers()) {
    if (handler.type == type && handler.admit != nullptr) handler.admit(content);
  }

  const jobs::Warn warn = [&](const std::string& text) { reply.say(serve::Level::warning, text); };
  const jobs::Purpose purpose = type == "SelectFormat"   ? jobs::Purpose::select_format
                                : type == "CheckSupport" ? jobs::Purpose::check_support
                                                         : jobs::Purpose::compile;
  jobs::OpList list = jobs::read_op_list(content, purpose);
  for (jobs::Entry& entry : list.entries) entry.file.clear();
  if (purpose != jobs::Purpose::select_format) {
    check(Bytes::copy_of(print_module(jobs::import_kernel(list, warn))));
  } else if (list.entries.size() == 1) {
    jobs::select_formats(list, warn);
  }
  reply.to_json();
}

constexpr Reader kReaders[] = {
    {"tflite", read_tflite, mutate_in_place},
    {"onnx", read_onnx, mutate_protobuf},
    {"tensorflow", read_tensorflow, mutate_protobuf},
    {"tosa", read_tosa, mutate_in_place},
    {"ir", read_ir, mutate_text},
    {"jobs", read_job, mutate_text},
    {"checkpoint", read_checkpoint},
    {"arrays", read_arrays},
    {"companions", read_companions},
    {"target", read_target},
    {"records", read_tuning_records, mutate_text},
};

}  // namespace

std::span<const Reader> readers() { return kReaders; }

}  // namespace kiln::fuzz
