#include "ir/limits.h"

#include "support/error.h"

namespace kiln {
namespace {

constexpr double kFewSteps = 1024;
/// A byte of a sparse, quantised model can stand for dozens of weights, each converted a few times.
constexpr double kStepsPerByte = 256;

ConstantBudget*& current_budget() {
  thread_local ConstantBudget* budget = nullptr;
  return budget;
}

}  // namespace

void check_source_nodes(size_t count) {
  require(count <= kMaxSourceNodes, "it has over {} nodes, which is the limit; export it in parts", kMaxSourceNodes);
}

void CopyBudget::spend(size_t bytes) {
  require(bytes <= remaining_, "it repeats its parts far too often");
  remaining_ -= bytes;
}

ConstantBudget::ConstantBudget(double steps) : remaining_(steps), outer_(std::exchange(current_budget(), this)) {}
ConstantBudget::~ConstantBudget() { current_budget() = outer_; }

void ConstantBudget::grant(size_t file_bytes) {
  if (ConstantBudget* budget = current_budget()) budget->remaining_ += kStepsPerByte * static_cast<double>(file_bytes);
}

bool ConstantBudget::try_to_spend(double steps) {
  ConstantBudget* budget = current_budget();
  if (budget == nullptr || steps <= kFewSteps) return true;
  if (steps > budget->remaining_) return false;
  budget->remaining_ -= steps;
  return true;
}

void ConstantBudget::spend(double steps) {
  require(try_to_spend(steps),
          "the constants that it computes are over the limit of 2^28 elements and {} for each byte of the file; export "
          "it with them folded",
          kStepsPerByte);
}

}  // namespace kiln
