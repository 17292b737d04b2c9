#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

struct Limit {
  int64_t at_8k;
  int64_t at_none;
  std::string_view remedy;
};

constexpr int64_t kHighestInt32 = std::numeric_limits<int32_t>::max();

constexpr Limit kRank{6, 32, "merge axes or drop those of extent 1"};
constexpr Limit kKernel{8192, kHighestInt32, "split it into smaller windows"};
constexpr Limit kStride{8192, kHighestInt32, "split it into smaller strides"};
constexpr Limit kScale{256, 2048, "resize in several steps"};
constexpr Limit kBytes{kHighestInt32, std::numeric_limits<int64_t>::max(), "use a smaller batch or split the tensor"};
constexpr Limit kNesting{6, 256, "flatten the control flow"};
constexpr Limit kList{64, 256, "pass fewer tensors at once"};

class Excesses {
 public:
  void measure(fmt::format_string<int64_t&> what, int64_t amount, const Limit& limit) {
    if (amount <= limit.at_8k) return;
    const bool at_any_level = amount > limit.at_none;
    found.push_back(
        {fmt::format(what, amount), at_any_level ? limit.at_none : limit.at_8k, at_any_level, limit.remedy});
  }

  void measure_steps(const Attributes& attributes) {
    for (const int64_t stride : attributes.stride) measure("a stride of {}", stride, kStride);
    for (const int64_t pad : attributes.pad) measure("a pad of {}", pad, kKernel);
  }

  std::vector<Excess> found;
};

}  // namespace

std::vector<Excess> find_excesses(const TensorInfo& tensor) {
  Excesses excesses;
  excesses.measure("a tensor of rank {}", std::ssize(tensor.shape), kRank);
  excesses.measure("a tensor of {} bytes", bytes_of(tensor), kBytes);
  return std::move(excesses.found);
}

std::vector<Excess> find_excesses(const Use& use, int64_t depth) {
  const Operator& op = use.op;
  Excesses excesses;
  switch (op.opcode) {
    case Opcode::avg_pool2d:
    case Opcode::max_pool2d:
      for (const int64_t kernel : op.attributes.kernel) excesses.measure("a kernel of {}", kernel, kKernel);
      excesses.measure_steps(op.attributes);
      break;
    case Opcode::conv2d:
    case Opcode::conv3d:
    case Opcode::depthwise_conv2d:
    case Opcode::transpose_conv2d:
      for (size_t axis = 0; axis < op.attributes.stride.size(); ++axis) {
        const int64_t kernel = use.input(1).shape[op.opcode == Opcode::depthwise_conv2d ? axis : axis + 1];
        if (op.opcode == Opcode::transpose_conv2d || op.attributes.dilation[axis] == 1) {
          excesses.measure("a kernel of {}", kernel, kKernel);
        } else {
          excesses.measure("a dilated kernel of {}", checked_mul(kernel, op.attributes.dilation[axis]), kKernel);
        }
      }
      excesses.measure_steps(op.attributes);
      break;
    case Opcode::fft2d:
    case Opcode::rfft2d:
      for (const size_t axis : {1, 2}) excesses.measure("a length of {}", use.input().shape[axis], kKernel);
      break;
    case Opcode::resize: {
      const Ints scale = use.values(1);
      for (const size_t i : {0, 2}) excesses.measure("a scale of {}", scale[i] / scale[i + 1], kScale);
      break;
    }
    case Opcode::cond_if:
    case Opcode::while_loop: excesses.measure("a nesting depth of {}", depth + 1, kNesting); [[fallthrough]];
    case Opcode::concat:
    case Opcode::custom:
      excesses.measure("a list of {} inputs", std::ssize(op.inputs) - (op.opcode == Opcode::cond_if ? 1 : 0), kList);
      excesses.measure("a list of {} outputs", std::ssize(op.outputs), kList);
      break;
    default: break;
  }
  return std::move(excesses.found);
}

}  // namespace kiln::tosa
