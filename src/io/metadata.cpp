#include "io/metadata.h"

#include <algorithm>
#include <cmath>

#include "import/archive/zip.h"
#include "import/tflite/import.h"
#include "import/tflite/model.h"
#include "metadata_schema_generated.h"
#include "support/text.h"

namespace kiln {
namespace {

namespace wire = metadata_wire;

constexpr size_t kMostLabelBytes = size_t{1} << 24;
constexpr std::string_view kRemedy = "download the model again, or run its compiled library, which has no metadata";

void require_intact(bool intact) { require(intact, "its metadata is damaged; {}", kRemedy); }

template <class Root>
const Root& verified_root(const Bytes& buffer, const char* identifier) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(buffer.data()),
                                 std::min<size_t>(buffer.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  require_intact(verifier.VerifyBuffer<Root>(identifier));
  return *flatbuffers::GetRoot<Root>(buffer.data());
}

/// An absent vector is an empty one.
template <class T>
auto items_of(const flatbuffers::Vector<T>* stored) {
  std::vector<decltype(stored->Get(0))> items;
  for (size_t i = 0; stored != nullptr && i < stored->size(); ++i) items.push_back(stored->Get(i));
  return items;
}

/// A copy, since the buffer need not be aligned within the file. Empty if there is none.
Bytes find_metadata(const Bytes& model) {
  if (!tflite::is_model(model)) return {};
  const auto& envelope = verified_root<wire::Envelope>(model, nullptr);
  for (const wire::NamedBuffer* entry : items_of(envelope.named_buffers())) {
    if (flatbuffers::GetString(entry->name()) != "TFLITE_METADATA") continue;
    require_intact(envelope.buffers() != nullptr && entry->buffer() < envelope.buffers()->size());
    const wire::Buffer& buffer = *envelope.buffers()->Get(entry->buffer());
    if (buffer.content() != nullptr) return Bytes::copy_of(buffer.content()->Data(), buffer.content()->size());
    require_intact(model.contains(buffer.file_offset(), buffer.file_size()));
    return Bytes::copy_of(model.data() + buffer.file_offset(), buffer.file_size());
  }
  return {};
}

enum class Side : uint8_t { input, output };

/// The notes follow the order of the first subgraph's inputs and outputs. The result points into `metadata`.
const wire::TensorNotes* find_notes(const Bytes& model, const Bytes& metadata, Side side, std::string_view name) {
  if (metadata.size() == 0) return nullptr;
  const auto subgraphs = items_of(verified_root<wire::ModelNotes>(metadata, "M001").subgraphs());
  if (subgraphs.empty()) return nullptr;
  const auto notes = items_of(side == Side::input ? subgraphs[0]->inputs() : subgraphs[0]->outputs());
  const tflite::Subgraph graph = std::move(tflite::read_model(model).subgraphs[0]);
  const std::vector<int>& tensors = side == Side::input ? graph.inputs : graph.outputs;
  for (size_t i = 0; i < std::min(notes.size(), tensors.size()); ++i) {
    if (printable(graph.tensors[tensors[i]].name) == name) return notes[i];
  }
  return nullptr;
}

std::vector<double> finite_numbers(const flatbuffers::Vector<float>* stored) {
  const std::vector<float> numbers = items_of(stored);
  require_intact(std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); }));
  return {numbers.begin(), numbers.end()};
}

}  // namespace

PixelScaling stated_scaling(const Bytes& model, std::string_view input) {
  const Bytes metadata = find_metadata(model);
  const wire::TensorNotes* notes = find_notes(model, metadata, Side::input, input);
  if (notes == nullptr) return {};
  for (const wire::ProcessStep* step : items_of(notes->steps())) {
    const wire::Normalization* stated = step->processing_as_Normalization();
    if (stated == nullptr) continue;
    PixelScaling scaling{{}, finite_numbers(stated->mean()), finite_numbers(stated->deviation())};
    require_intact(std::ranges::count(scaling.deviation, 0.0) == 0);
    return scaling;
  }
  return {};
}

LabelFile packed_labels(const Bytes& model, std::string_view output) {
  const Bytes metadata = find_metadata(model);
  const wire::TensorNotes* notes = find_notes(model, metadata, Side::output, output);
  // Tools that rewrite a model keep its metadata, but drop the archive.
  if (notes == nullptr || !archive::ends_with_zip(model)) return {};
  for (const wire::PackedFile* file : items_of(notes->files())) {
    if (file->role() != wire::FileRole_axis_labels && file->role() != wire::FileRole_value_labels) continue;
    const auto is_named = [&](const std::string& name) { return name == flatbuffers::GetString(file->name()); };
    const auto context = [] { return "its packed labels"; };
    const auto members =
        in_context(context, [&] { return archive::unzip(model, {is_named, kMostLabelBytes, kRemedy, kRemedy}); });
    if (!members.empty()) return in_context(context, [&] { return parse_labels(members[0].content.text()); });
  }
  return {};
}

}  // namespace kiln
