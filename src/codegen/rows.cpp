// Softmax, the norms and their like. Each row is passed over once for each fold and once for the result, and stays in
// the first-level cache meanwhile.
#include <algorithm>
#include <numeric>
#include <optional>

#include "codegen/generators.h"

namespace kiln::codegen {
namespace {

using StepSet = std::vector<bool>;

class RowWriter {
 public:
  explicit RowWriter(const Generation& g)
      : g_(g), e_(g.emitter), steps_(g.kernel.steps), axis_(g.kernel.rank() - 1), varies_(steps_.size()) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const bool reads = step.kind == Step::Kind::load || step.kind == Step::Kind::gather;
      varies_[i] = step.kind != Step::Kind::fold &&
                   ((reads && stride(step.operand) != 0) ||
                    std::ranges::any_of(step.arguments, [&](int argument) { return varies_[argument]; }));
    }
  }

  void emit_row(const Cursor& at) const {
    Row row{at, std::vector<Val>(steps_.size())};
    for (int i = 0; i < std::ssize(steps_); ++i) {
      if (varies_[i]) continue;
      row.values[i] =
          steps_[i].kind == Step::Kind::fold ? fold(row, i) : g_.steps.compute(steps_[i], row.values, at, axis_, kOne);
    }
    if (stride(kOutputOperand) == 0) return e_.store(at[kOutputOperand], kOne, 1, row.values.back());
    pass(row, last_step(),
         [&](const Cursor& here, size_t /*vector*/, const Piece& piece, const std::vector<Val>& values) {
           e_.store(here[kOutputOperand], piece, stride(kOutputOperand), values.back());
         });
  }

 private:
  static constexpr Piece kOne = {0, 1, 1};

  struct Row {
    Cursor at;
    std::vector<Val> values;      // Of the steps that are the same all along the row.
    std::optional<int> parked{};  // A step whose values an earlier pass has left in the output.
  };
  using Consumer = std::function<void(const Cursor&, size_t vector, const Piece&, const std::vector<Val>& values)>;

  Dim stride(int operand) const { return g_.kernel.operands[operand].strides[axis_]; }
  int last_step() const { return static_cast<int>(steps_.size() - 1); }

  /// The steps that vary along the row and lead to `target`, short of those behind `parked`.
  StepSet needed_for(int target, std::optional<int> parked) const {
    StepSet needed(steps_.size());
    needed[target] = varies_[target];
    for (int i = target; i >= 0; --i) {
      if (!needed[i] || i == parked) continue;
      for (const int argument : steps_[i].arguments) needed[argument] = varies_[argument];
    }
    return needed;
  }

  void pass(const Row& row, int target, const Consumer& consume) const {
    const StepSet needed = needed_for(target, row.parked);
    const auto compute = [&](Val first, const std::vector<Piece>& pieces) {
      const Cursor at = row.at.moved(axis_, first);
      for (size_t vector = 0; vector < pieces.size(); ++vector) {
        std::vector<Val> values = row.values;
        for (int i = 0; i <= target; ++i) {
          if (!needed[i]) continue;
          values[i] = i == row.parked ? e_.load(at[kOutputOperand], pieces[vector])
                                      : g_.steps.compute(steps_[i], values, at, axis_, pieces[vector]);
        }
        consume(at, vector, pieces[vector], values);
      }
    };
    e_.loop_over_panels(g_.kernel.extents[axis_], g_.schedule.lanes, g_.schedule.vectors, compute);
  }

  /// Whether the later passes could do without computing `step` again, if the output held it.
  bool can_park(int step, int after) const {
    const Operand& output = g_.kernel.operands[kOutputOperand];
    if (!is_costly(steps_[step]) || steps_[step].dtype != output.dtype || stride(kOutputOperand) != 1) return false;
    bool is_read = false;
    for (int i = after + 1; i <= last_step(); ++i) {
      if (steps_[i].kind != Step::Kind::fold && i != last_step()) continue;
      const StepSet needed = needed_for(steps_[i].kind == Step::Kind::fold ? steps_[i].arguments[0] : i, step);
      is_read = is_read || needed[step];
      for (size_t j = 0; j < steps_.size(); ++j) {
        // The output may have taken the place of such an operand.
        const bool loads = needed[j] && steps_[j].kind == Step::Kind::load;
        if (loads && g_.kernel.operands[steps_[j].operand].strides == output.strides) return false;
      }
    }
    return is_read;
  }

  Val fold(Row& row, int index) const {
    const Step& step = steps_[index];
    const int source = step.arguments[0];
    const StepSet needed = needed_for(source, row.parked);
    std::optional<int> parking;
    for (int i = 0; i <= source && !row.parked; ++i) {
      if (needed[i] && can_park(i, index)) parking = i;
    }

    const Val identity = e_.constant(step.dtype, identity_of(step.op, step.dtype));
    std::vector<Variable> totals;
    for (int i = 0; i < g_.schedule.vectors; ++i) totals.emplace_back(e_.splat(identity, g_.schedule.lanes));
    pass(row, source, [&](const Cursor& at, size_t vector, const Piece& piece, const std::vector<Val>& values) {
      if (parking) e_.store(at[kOutputOperand], piece, 1, values[*parking]);
      totals[vector].set(e_.binary(step.op, totals[vector].get(), select(e_.mask(piece), values[source], identity)));
    });
    if (parking) row.parked = parking;

    std::vector<Val> vectors;
    for (const Variable& total : totals) vectors.push_back(total.get());
    return fold_lanes(step.op, vectors);
  }

  const Generation& g_;
  Emitter& e_;
  const std::vector<Step>& steps_;
  int axis_;
  StepSet varies_;
};

}  // namespace

void generate_rows(const Generation& generation) {
  Emitter& e = generation.emitter;
  const RowWriter writer(generation);
  const Cursor origin(e, generation.kernel);
  e.loop(e.first_task(), e.end_task(),
         [&](Val task) { writer.emit_row(origin.moved_through(generation.kernel.rank() - 1, task)); });
}

}  // namespace kiln::codegen
