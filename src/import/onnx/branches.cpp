#include "import/onnx/branches.h"

#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"

namespace kiln::onnx {
namespace {

/// What a trial of a branch shows about one of its results.
struct Outcome {
  Item item;
  std::vector<int64_t> ranks{};    ///< Of the tensors of a tensor or of a `Sequence`.
  std::optional<ListForm> form{};  ///< Of a sequence, if a list can hold it.
};

struct Trial {
  std::vector<Outcome> outcomes{};
  std::optional<std::string> failure{};
  bool is_blocked = false;
};

Outcome outcome_of(Builder& b, const Item& item) {
  Outcome outcome{item};
  if (!std::holds_alternative<List>(item)) {
    for (const Value value : values_of({item})) outcome.ranks.push_back(b.rank(value));
  }
  if (is_sequence(item) && std::ranges::adjacent_find(outcome.ranks, std::not_equal_to()) == outcome.ranks.end()) {
    const List list = as_list(b, item);
    outcome.form = form_without(b, list, symbols_bound_within(b.graph()));
  }
  return outcome;
}

/// Damage is no matter of shapes, so it is reported at once. Such errors all have this remedy.
bool is_damage(const Error& error) { return std::string_view(error.what()).ends_with("the model again"); }

Trial try_out(Builder& b, Translator& translator, const Items& arguments, const Branch& path) {
  Trial trial;
  const size_t earlier_blockers = translator.blockers.size();
  try {
    trace_region(b, {}, values_of(arguments), [&](Builder& inner, const Values& values) {
      const Items results = path(inner, with_values(arguments, values));
      trial.is_blocked = any_missing(results);
      for (const Item& result : results) trial.outcomes.push_back(outcome_of(inner, result));
      return Values{};
    });
  } catch (const Error& error) {
    if (is_damage(error)) throw;
    trial.failure = error.what();
    translator.blockers.take_after(earlier_blockers);
  }
  return trial;
}

/// The form of list that a result must take in both branches. Empty if it can stay as it is.
std::optional<ListForm> shared_form(const Outcome& a, const Outcome& b, size_t index) {
  if (a.item.index() == b.item.index() && a.ranks == b.ranks && !std::holds_alternative<List>(a.item)) return {};
  if (a.form && b.form) return common_form(*a.form, *b.form);
  unsupported(
      "the rank or kind of its result {} depends on the branch, and must be known at compile time; decide the branch "
      "with --shape, --dim or --const",
      index);
}

}  // namespace

Items choose(Builder& b, Translator& translator, Value condition, const Items& arguments, const Branch& if_true,
             const Branch& if_false) {
  if (const std::optional<Tensor> known = evaluate_constant(b.graph(), condition))
    return (known->integer(0) != 0 ? if_true : if_false)(b, arguments);
  const Trial yes = try_out(b, translator, arguments, if_true);
  const Trial no = try_out(b, translator, arguments, if_false);
  if (yes.failure && no.failure) throw Error(*yes.failure);
  if (const std::optional<std::string> failure = yes.failure ? yes.failure : no.failure) {
    require_true(b, yes.failure ? logical_not(b, condition) : condition,
                 "the branch that the inputs choose is invalid for the shapes that were compiled: " + *failure);
    return (yes.failure ? if_false : if_true)(b, arguments);
  }
  if (yes.is_blocked || no.is_blocked) return {};
  require(yes.outcomes.size() == no.outcomes.size(), "its branches give {} and {} results; export the model again",
          yes.outcomes.size(), no.outcomes.size());

  Items forms;
  for (size_t i = 0; i < yes.outcomes.size(); ++i) {
    const std::optional<ListForm> form = shared_form(yes.outcomes[i], no.outcomes[i], i);
    forms.push_back(form ? List{*form, {}} : yes.outcomes[i].item);
  }
  const auto region = [&](const Branch& path) -> RegionBody {
    return [&](Builder& inner, const Values& values) {
      Items results = path(inner, with_values(arguments, values));
      for (size_t i = 0; i < results.size(); ++i) {
        if (const auto* list = std::get_if<List>(&forms[i]))
          results[i] = convert_list(inner, as_list(inner, results[i]), list->form);
      }
      return values_of(results);
    };
  };
  return with_values(forms, branch(b, condition, values_of(arguments), region(if_true), region(if_false)));
}

}  // namespace kiln::onnx
