// libkiln_acl.so: the plain C functions through which a compiled library runs its partitions in Arm's Compute Library.
// To build it on a board, against that board's version:
//
//   c++ -std=c++17 -O2 -fPIC -shared kiln_acl.cpp -o libkiln_acl.so -larm_compute -larm_compute_core
#include <arm_compute/runtime/NEON/functions/NEActivationLayer.h>
#include <arm_compute/runtime/NEON/functions/NEArithmeticAddition.h>
#include <arm_compute/runtime/NEON/functions/NEConvolutionLayer.h>
#include <arm_compute/runtime/NEON/functions/NEDepthwiseConvolutionLayer.h>
#include <arm_compute/runtime/NEON/functions/NEFullyConnectedLayer.h>
#include <arm_compute/runtime/NEON/functions/NEPoolingLayer.h>
#include <arm_compute/runtime/Scheduler.h>
#include <arm_compute/runtime/Tensor.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include "description.h"

namespace kiln::acl {
namespace {

namespace library = arm_compute;
using Activation = library::ActivationLayerInfo;

constexpr size_t kAlignment = 64;

library::TensorInfo info_of(const TensorRecord& record, const Use& use) {
  using library::DataType;
  constexpr DataType kTypes[] = {DataType::F32, DataType::QASYMM8, DataType::QASYMM8_SIGNED, DataType::S32};
  const auto& [batch, height, width, channels] = record.extents;
  library::TensorInfo info(library::TensorShape(channels, width, height, batch), 1,
                           kTypes[static_cast<int>(record.element)]);
  info.set_data_layout(library::DataLayout::NHWC);
  if (record.element == Element::uint8 || record.element == Element::int8)
    info.set_quantization_info({use.scale, use.zero_point});
  return info;
}

Activation activation_of(const Layer& layer) {
  using Function = Activation::ActivationFunction;
  if (std::isinf(layer.low) && std::isinf(layer.high)) return {};
  if (layer.low == 0)
    return std::isinf(layer.high) ? Activation(Function::RELU) : Activation(Function::BOUNDED_RELU, layer.high);
  return {Function::LU_BOUNDED_RELU, layer.high, layer.low};
}

/// Calls `copy(row, offset, size)` with the coordinates of each row of a tensor, and its place in a dense array.
template <class Copy>
void for_each_row(const library::ITensor& tensor, const Copy& copy) {
  const library::ITensorInfo& info = *tensor.info();
  const size_t size = info.dimension(0) * info.element_size();
  size_t offset = 0;
  for (size_t image = 0; image < info.dimension(3); ++image) {
    for (size_t y = 0; y < info.dimension(2); ++y) {
      for (size_t x = 0; x < info.dimension(1); ++x, offset += size)
        copy(library::Coordinates(0, x, y, image), offset, size);
    }
  }
}

void fill(const library::ITensor& tensor, const void* dense) {
  for_each_row(tensor, [&](const library::Coordinates& row, size_t offset, size_t size) {
    std::memcpy(tensor.ptr_to_element(row), static_cast<const char*>(dense) + offset, size);
  });
}

class CopyRows final : public library::IFunction {
 public:
  CopyRows(const library::ITensor& from, const library::ITensor& to) : from_(from), to_(to) {}

  void run() override {
    for_each_row(from_, [&](const library::Coordinates& row, size_t /*offset*/, size_t size) {
      std::memcpy(to_.ptr_to_element(row), from_.ptr_to_element(row), size);
    });
  }

 private:
  const library::ITensor& from_;
  const library::ITensor& to_;
};

class Partition {
 public:
  Partition(const char* description, int threads) : threads_(threads) {
    Header header{};
    std::memcpy(&header, description, sizeof header);
    if (header.version != kFormatVersion) throw std::runtime_error("the model needs a newer libkiln_acl.so");
    const auto* records = reinterpret_cast<const TensorRecord*>(description + sizeof header);
    const auto* layers = reinterpret_cast<const Layer*>(records + header.tensor_count);
    const auto* constants = reinterpret_cast<const char*>(layers + header.layer_count);
    for (int32_t i = 0; i < header.tensor_count; ++i) slots_.push_back({records[i]});

    choose_threads();
    for (int32_t i = 0; i < header.layer_count; ++i) {
      const size_t first_function = functions_.size();
      add_layer(layers[i], i);
      for (const Use& input : layers[i].inputs) set_apart_if_padded(input, first_function, /*is_input=*/true);
      set_apart_if_padded(layers[i].output, functions_.size(), /*is_input=*/false);
    }
    allocate();
    for (Slot& slot : slots_) {
      if (slot.record.constant != kNone) fill(*slot.views.front(), constants + slot.record.constant);
    }
    for (const auto& function : functions_) function->prepare();
    // A function that has packed its weights needs the originals no more.
    for (Slot& slot : slots_) {
      if (slot.record.constant != kNone && !slot.views.front()->is_used()) slot.views.front()->allocator()->free();
    }
  }

  void run(void* const* operands) {
    choose_threads();
    for (const Slot& slot : slots_) {
      if (slot.record.operand != kNone && slot.first_layer == kNone)
        fill(*slot.views.front(), operands[slot.record.operand]);
    }
    for (const auto& function : functions_) function->run();
    for (const Slot& slot : slots_) {
      if (slot.record.operand == kNone || slot.first_layer == kNone) continue;
      auto* dense = static_cast<char*>(operands[slot.record.operand]);
      const library::Tensor& result = *slot.views.front();
      for_each_row(result, [&](const library::Coordinates& row, size_t offset, size_t size) {
        std::memcpy(dense + offset, result.ptr_to_element(row), size);
      });
    }
  }

 private:
  /// One tensor's memory. Each layer has a view of its own, since each has its own scales.
  struct Slot {
    TensorRecord record;
    std::vector<library::Tensor*> views{};
    int32_t first_layer = kNone;  // The one that writes it.
    int32_t last_layer = kNone;
  };

  void choose_threads() const {
    using library::Scheduler;
    // The single-threaded scheduler cannot run every kernel, so one thread gets a pool of one.
    const bool has_pool = Scheduler::is_available(Scheduler::Type::CPP);
    Scheduler::set(has_pool ? Scheduler::Type::CPP : Scheduler::Type::ST);
    if (has_pool && Scheduler::get().num_threads() != static_cast<unsigned>(threads_))
      Scheduler::get().set_num_threads(threads_);
  }

  library::Tensor* view(const Use& use, int32_t layer) {
    if (use.tensor == kNone) return nullptr;
    Slot& slot = slots_[use.tensor];
    slot.last_layer = layer;
    return slot.views.emplace_back(make_tensor(slot, use));
  }

  library::Tensor* make_tensor(const Slot& slot, const Use& use) {
    library::Tensor& tensor = tensors_.emplace_back();
    tensor.allocator()->init(info_of(slot.record, use));
    return &tensor;
  }

  /// Convolutions take an image's pixels to be evenly spaced. So a view that wants room at the ends of the image's
  /// rows gets memory of its own, and a copy that runs at `position` among the functions.
  void set_apart_if_padded(const Use& use, size_t position, bool is_input) {
    if (use.tensor == kNone || slots_[use.tensor].record.constant != kNone) return;
    Slot& slot = slots_[use.tensor];
    for (library::Tensor*& shared : slot.views) {
      const library::PaddingSize padding = shared->info()->padding();
      if (padding.top == 0 && padding.bottom == 0) continue;
      library::Tensor* own = std::exchange(shared, make_tensor(slot, use));
      own->allocator()->allocate();
      functions_.insert(
          functions_.begin() + static_cast<ptrdiff_t>(position),
          is_input ? std::make_unique<CopyRows>(*shared, *own) : std::make_unique<CopyRows>(*own, *shared));
    }
  }

  template <class Function>
  Function& append() {
    return static_cast<Function&>(*functions_.emplace_back(std::make_unique<Function>()));
  }

  void add_layer(const Layer& layer, int32_t number) {
    library::Tensor* input = view(layer.inputs[0], number);
    library::Tensor* second = view(layer.inputs[1], number);
    library::Tensor* bias = view(layer.inputs[2], number);
    library::Tensor* output = view(layer.output, number);
    slots_[layer.output.tensor].first_layer = number;

    const auto& [y, x] = layer.axes;
    const library::PadStrideInfo steps(x.stride, y.stride, x.pad_before, x.pad_after, y.pad_before, y.pad_after,
                                       library::DimensionRoundingType::FLOOR);
    const library::Size2D dilation(x.dilation, y.dilation);
    const Activation activation = activation_of(layer);
    switch (layer.kind) {
      case Kind::convolution:
        return append<library::NEConvolutionLayer>().configure(input, second, bias, output, steps, {}, dilation,
                                                               activation);
      case Kind::depthwise:
        return append<library::NEDepthwiseConvolutionLayer>().configure(
            input, second, bias, output, steps, output->info()->dimension(0) / input->info()->dimension(0), activation,
            dilation);
      case Kind::dense: append<library::NEFullyConnectedLayer>().configure(input, second, bias, output); break;
      case Kind::max_pool:
      case Kind::average_pool: {
        const auto type = layer.kind == Kind::max_pool ? library::PoolingType::MAX : library::PoolingType::AVG;
        append<library::NEPoolingLayer>().configure(
            input, output,
            library::PoolingLayerInfo(type, library::Size2D(x.size, y.size), library::DataLayout::NHWC, steps,
                                      layer.counts_padding == 0));
        break;
      }
      case Kind::add:
        append<library::NEArithmeticAddition>().configure(input, second, output, library::ConvertPolicy::SATURATE);
        break;
    }
    if (activation.enabled()) append<library::NEActivationLayer>().configure(output, nullptr, activation);
  }

  /// Views get the padding that any of them asked for. Tensors that are not needed at once take turns in a block.
  void allocate() {
    struct Block {
      size_t size = 0;
      int32_t last_layer = kNone;
      std::vector<Slot*> tenants;
    };
    std::vector<Block> blocks;
    for (Slot& slot : slots_) {
      if (slot.record.constant != kNone) {
        slot.views.front()->allocator()->allocate();
        continue;
      }
      library::ITensorInfo& widest = *slot.views.front()->info();
      for (const library::Tensor* from : slot.views) widest.extend_padding(from->info()->padding());
      for (const library::Tensor* to : slot.views) to->info()->extend_padding(widest.padding());
      auto block = std::find_if(blocks.begin(), blocks.end(),
                                [&](const Block& other) { return other.last_layer < slot.first_layer; });
      if (block == blocks.end()) block = blocks.emplace(block);
      block->size = std::max(block->size, widest.total_size());
      block->last_layer = slot.record.operand != kNone && slot.first_layer != kNone ? INT32_MAX : slot.last_layer;
      block->tenants.push_back(&slot);
    }
    for (const Block& block : blocks) {
      // Some kernels read a vector beyond a row's end.
      void* memory =
          memory_.emplace_back(std::aligned_alloc(kAlignment, (block.size / kAlignment + 2) * kAlignment), std::free)
              .get();
      if (memory == nullptr) throw std::bad_alloc();
      for (Slot* slot : block.tenants) {
        for (library::Tensor* tensor : slot->views) tensor->allocator()->import_memory(memory).throw_if_error();
      }
    }
  }

  int threads_;
  std::vector<std::unique_ptr<void, decltype(&std::free)>> memory_;
  std::deque<library::Tensor> tensors_;
  std::deque<Slot> slots_;
  std::vector<std::unique_ptr<library::IFunction>> functions_;
};

/// Compute Library has one scheduler for the whole process, so calls take turns.
template <class Body>
int guarded(const Body& body) {
  static std::mutex mutex;
  try {
    const std::scoped_lock lock(mutex);
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "libkiln_acl.so: %s\n", error.what());
    return 1;
  }
}

}  // namespace
}  // namespace kiln::acl

using kiln::acl::guarded;
using kiln::acl::Partition;

extern "C" {

[[gnu::visibility("default")]] int kiln_backend_create(const void* description, int64_t /*size*/, int32_t threads,
                                                       void** partition) {
  return guarded([&] { *partition = new Partition(static_cast<const char*>(description), threads); });
}

[[gnu::visibility("default")]] int kiln_backend_run(void* partition, void* const* operands) {
  return guarded([&] { static_cast<Partition*>(partition)->run(operands); });
}

[[gnu::visibility("default")]] void kiln_backend_destroy(void* partition) {
  guarded([&] { delete static_cast<Partition*>(partition); });
}
}
