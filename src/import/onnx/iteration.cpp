#include "import/onnx/iteration.h"

#include <algorithm>

#include "import/common/constants.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/movement.h"

namespace kiln::onnx {
namespace {

/// Unrolling is a last resort, or serves the static executor.
constexpr int64_t kMostUnrolledPasses = 4096;
/// A short loop over sequences is unrolled, so that their tensors keep their own shapes.
constexpr int64_t kMostPassesOverSequences = 64;

/// Thrown out of a region in which a pass has missing results.
struct Blocked : std::exception {};
/// Thrown out of a region whose lists turn out to need other forms, so that it is traced again.
struct FormsWidened : std::exception {};

bool is_always_true(Builder& b, std::optional<Value> condition) {
  if (!condition) return true;
  const std::optional<Tensor> known = evaluate_constant(b.graph(), *condition);
  return known && known->integer(0) != 0;
}

/// What the first pass shows, whatever the carried values are.
struct Preview {
  bool never_breaks = false;
  /// For each stacked tensor, the form of a list that holds one.
  std::vector<ListForm> stacked{};
};

class LoopWriter {
 public:
  LoopWriter(Builder& b, const Iteration& iteration) : b_(b), iteration_(iteration) {}

  /// A loop that the run carries out.
  Items rolled() {
    Items carried = iteration_.carried;
    for (Item& item : carried) {
      if (is_sequence(item)) item = as_list(b_, item);
    }
    const Preview first = preview(carried);
    // With the number of passes known beforehand, each writes to its own place and nothing grows.
    is_counted_ = iteration_.limit && first.never_breaks && is_always_true(b_, iteration_.goes_on);
    const Dim length = is_counted_ && !first.stacked.empty() ? pass_count() : 0;
    state_ = joined({b_.scalar(DType::i64, 0), iteration_.goes_on.value_or(b_.scalar(DType::boolean, 1))}, carried);
    for (const ListForm& form : first.stacked) {
      const List blank = blank_list(b_, form.dtype, length);
      state_.emplace_back(convert_list(b_, blank, common_form(blank.form, form)));
    }
    fixed_ = joined({iteration_.limit.value_or(b_.scalar(DType::i64, 0))}, iteration_.fixed);

    Items last = settle();
    take_first(last, 2);
    for (size_t i = carried.size(); i < last.size(); ++i) last[i] = stack_list(b_, std::get<List>(last[i]));
    return last;
  }

  /// All `count` passes as straight code. Empty unless it is known at compile time when they end.
  std::optional<Items> unrolled(int64_t count) {
    PassResults results{iteration_.carried, {}, iteration_.goes_on};
    std::vector<Values> stacks;
    int64_t index = 0;
    for (; index < count; ++index) {
      if (results.goes_on && !evaluate_constant(b_.graph(), *results.goes_on)) return std::nullopt;
      if (!is_always_true(b_, results.goes_on)) break;
      results = pass(b_, b_.scalar(DType::i64, static_cast<double>(index)), results.carried, iteration_.fixed);
      stacks.resize(results.stacked.size());
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(as_tensor(results.stacked[i], "scan output"));
    }
    if (index == 0) return std::nullopt;  // Only a pass tells the types of what is stacked.
    for (const Values& parts : stacks) results.carried.emplace_back(stack(b_, parts, 0));
    return results.carried;
  }

 private:
  Dim pass_count() {
    if (const std::optional<Shape> known = known_dims(b_.graph(), *iteration_.limit)) return max(known->at(0), 0);
    return to_dims(b_, b_.apply(Op::max, *iteration_.limit, 0)).at(0);
  }

  PassResults pass(Builder& b, Value index, const Items& carried, const Items& fixed) const {
    PassResults results = iteration_.pass(b, index, carried, fixed);
    if (any_missing(results.carried) || any_missing(results.stacked)) throw Blocked();
    return results;
  }

  Preview preview(const Items& carried) {
    const Items changing = joined({b_.scalar(DType::i64, 0)}, carried);
    Preview result;
    trace_region(b_, b_.graph().types(values_of(changing)), values_of(iteration_.fixed),
                 [&](Builder& inner, const Values& values) {
                   Items all = with_values(joined(changing, iteration_.fixed), values);
                   const Value index = std::get<Value>(take_first(all, 1)[0]);
                   const Items own = take_first(all, carried.size());
                   const PassResults results = pass(inner, index, own, all);
                   // A condition on the shapes of carried values may change, although the first pass knows it.
                   result.never_breaks =
                       is_always_true(inner, results.goes_on) && has_same_types(inner, own, results.carried);
                   for (const Item& item : results.stacked) {
                     const Value element = as_tensor(item, "scan output");
                     const List list = unstack_list(inner, inner.with_rank(element, inner.rank(element) + 1));
                     result.stacked.push_back(form_without(inner, list, symbols_bound_within(inner.graph())));
                   }
                   return Values{};
                 });
    return result;
  }

  static bool has_same_types(Builder& b, const Items& before, const Items& after) {
    return b.graph().types(values_of(before)) == b.graph().types(values_of(after));
  }

  Items settle() {
    while (true) {
      try {
        return with_values(state_,
                           loop(b_, values_of(state_), values_of(fixed_), std::bind_front(&LoopWriter::test, this),
                                std::bind_front(&LoopWriter::step, this)));
      } catch (const FormsWidened&) {
        for (const auto& [position, form] : forms_)
          state_[position] = convert_list(b_, std::get<List>(state_[position]), form);
      }
    }
  }

  Values test(Builder& b, const Values& values) const {
    if (!iteration_.limit) return {values[1]};
    const Value is_within = b.apply(Op::less, {values[0], values[values_of(state_).size()]});
    return {is_counted_ ? is_within : b.apply(Op::min, {is_within, values[1]})};
  }

  Values step(Builder& b, const Values& values) {
    Items rest = with_values(joined(state_, fixed_), values);
    Items lists = take_first(rest, state_.size());
    take_first(rest, 1);
    const Value index = std::get<Value>(take_first(lists, 2)[0]);
    const Items carried = take_first(lists, iteration_.carried.size());
    const PassResults results = pass(b, index, carried, rest);

    Items next =
        joined({b.apply(Op::add, index, 1), results.goes_on.value_or(b.scalar(DType::boolean, 1))}, results.carried);
    for (size_t i = 0; i < lists.size(); ++i) {
      const List& list = std::get<List>(lists[i]);
      const Value element = as_tensor(results.stacked.at(i), "scan output");
      next.emplace_back(is_counted_ ? set_element(b, list, index, element) : append_element(b, list, element));
    }
    return values_of(in_forms_of_state(b, next));
  }

  Items in_forms_of_state(Builder& b, Items next) {
    const Symbols hidden = symbols_of_one_pass(b.graph(), b_.graph().types(values_of(state_)));
    bool suits = true;
    for (size_t i = 0; i < next.size(); ++i) {
      if (is_sequence(next[i])) next[i] = as_list(b, next[i]);
      if (next[i].index() != state_[i].index()) {
        unsupported(
            "the kind of a value that it carries changes from pass to pass; make the number of passes known with "
            "--const");
      }
      auto* list = std::get_if<List>(&next[i]);
      if (list == nullptr) continue;
      const ListForm initial = form_without(b_, std::get<List>(state_[i]), {});
      forms_[i] = common_form(initial, form_without(b, *list, hidden));
      suits = suits && has_form(initial, forms_[i]);
      if (suits) *list = convert_list(b, *list, forms_[i]);
    }
    if (!suits) throw FormsWidened();
    return next;
  }

  Builder& b_;
  const Iteration& iteration_;
  bool is_counted_ = false;
  Items state_;  // The index, whether to go on, the carried items, and a list for each stacked tensor.
  Items fixed_;  // The limit, and the fixed items.
  std::map<size_t, ListForm> forms_;  // By position in the state.
};

std::optional<int64_t> unrollable_count(Builder& b, const Iteration& iteration) {
  const std::optional<Tensor> limit = iteration.limit ? evaluate_constant(b.graph(), *iteration.limit) : std::nullopt;
  if (!limit || limit->integer(0) > kMostUnrolledPasses) return std::nullopt;
  return limit->integer(0);
}

/// Tries the passes aside first, since an attempt that is given up may have left checks behind.
std::optional<Items> try_unrolling(Builder& b, const Iteration& iteration, int64_t count) {
  const Items outside =
      joined({iteration.goes_on ? Item(*iteration.goes_on) : Absent{}}, joined(iteration.carried, iteration.fixed));
  bool ends = false;
  trace_region(b, {}, values_of(outside), [&](Builder& inner, const Values& values) {
    Iteration trial = iteration;
    trial.fixed = with_values(outside, values);
    const Item goes_on = take_first(trial.fixed, 1)[0];
    if (trial.goes_on) trial.goes_on = std::get<Value>(goes_on);
    trial.carried = take_first(trial.fixed, iteration.carried.size());
    ends = LoopWriter(inner, trial).unrolled(count).has_value();
    return Values{};
  });
  return ends ? LoopWriter(b, iteration).unrolled(count) : std::nullopt;
}

Items write_loop(Builder& b, Translator& translator, const Iteration& iteration) {
  const std::optional<int64_t> count = unrollable_count(b, iteration);
  if (!count) return LoopWriter(b, iteration).rolled();
  const bool has_sequences = std::ranges::any_of(joined(iteration.carried, iteration.fixed), is_sequence);
  if (translator.static_only() || *count <= (has_sequences ? kMostPassesOverSequences : 1)) {
    const std::optional<Items> results = try_unrolling(b, iteration, *count);
    return results ? *results : LoopWriter(b, iteration).rolled();
  }
  // Straight code may do what a loop cannot, such as change a rank, or take the index for an axis.
  const size_t earlier_blockers = translator.blockers.size();
  std::exception_ptr failure;
  try {
    Items results = LoopWriter(b, iteration).rolled();
    if (translator.blockers.size() == earlier_blockers) return results;
    failure = std::make_exception_ptr(Blocked());
  } catch (const Unsupported&) {
    failure = std::current_exception();
  } catch (const Blocked&) {
    failure = std::current_exception();
  }
  const Blockers::Reasons of_loop = translator.blockers.take_after(earlier_blockers);
  if (const std::optional<Items> results = try_unrolling(b, iteration, *count)) return *results;
  translator.blockers.take_after(earlier_blockers);
  for (const auto& [source, reason] : of_loop) translator.blockers.add(source, reason);
  std::rethrow_exception(failure);
}

}  // namespace

Items iterate(Builder& b, Translator& translator, const Iteration& iteration) {
  try {
    return write_loop(b, translator, iteration);
  } catch (const Blocked&) {
    return {};
  }
}

}  // namespace kiln::onnx
