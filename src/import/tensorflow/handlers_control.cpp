#include <algorithm>

#include "import/common/constants.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/tensorflow/translator.h"

namespace kiln::tensorflow {
namespace {

/// Thrown out of a region whose results turn out to need other forms than were assumed, so that it is traced again.
struct FormsWidened : std::exception {};

/// Thrown out of a loop whose condition cannot be translated.
struct ConditionMissing : std::exception {};

using Path = std::function<Items(Builder&, const Items&)>;

constexpr int64_t kMostUnrolledPasses = 4096;

/// TensorFlow takes a scalar for true if it is not zero, and any other tensor if it is not empty.
Value truth_of(Builder& b, const Item& item) {
  const auto* operand = std::get_if<Operand>(&item);
  require(operand != nullptr && !operand->is_complex, "its condition must be a real tensor");
  Value x = operand->value;
  if (b.rank(x) > 0) x = scalar_of(b, element_count(b.shape(x)), DType::i64);
  if (b.dtype(x) == DType::boolean) return x;
  return b.apply(Op::equal, b.apply(Op::equal, x, 0), 0);
}

Items pick(const Items& items, const Ports& positions) {
  Items picked;
  for (const int64_t position : positions) {
    require(position < std::ssize(items), "it has no result {}", position);
    picked.push_back(items[position]);
  }
  return picked;
}

Items place(Items items, const Ports& positions, const Items& picked) {
  if (!positions.empty()) items.resize(std::max<size_t>(items.size(), *positions.rbegin() + 1));
  auto next = picked.begin();
  for (const int64_t position : positions) items[position] = *next++;
  return items;
}

Items joined(Items first, const Items& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Items choose(Builder& b, Value condition, const Items& arguments, const Path& if_true, const Path& if_false) {
  if (const std::optional<Tensor> known = evaluate_constant(b.graph(), condition))
    return (known->integer(0) != 0 ? if_true : if_false)(b, arguments);
  std::optional<Items> first;
  std::optional<Items> common;
  const auto region = [&](const Path& path) -> RegionBody {
    return [&](Builder& inner, const Values& values) {
      const Items results = path(inner, with_values(arguments, values));
      if (common) return values_of(convert_items(inner, results, *common));
      const Items forms = forms_without(inner, results, symbols_bound_within(inner.graph()));
      if (first) {
        common = common_forms(*first, forms);
        if (!have_forms(*first, *common) || !have_forms(forms, *common)) throw FormsWidened();
      }
      first = forms;
      return values_of(results);
    };
  };
  const auto emit = [&] { return branch(b, condition, values_of(arguments), region(if_true), region(if_false)); };
  Values results;
  try {
    results = emit();
  } catch (const FormsWidened&) {
    results = emit();
  }
  return with_values(*common, results);
}

Path path_through(Site& site, const Body& body, const Ports& results) {
  return [&site, &body, results](Builder& b, const Items& arguments) {
    return site.translator.read_references(b, pick(site.translator.run(b, body, arguments, results), results));
  };
}

/// Halves the bodies from `first` to before `end`. The first argument is the index, which is among those.
Items choose_among(Site& site, Builder& b, const Items& arguments, int64_t first, int64_t end) {
  if (end - first == 1)
    return path_through(site, *site.step.bodies[first], site.task.results)(b, {arguments.begin() + 1, arguments.end()});
  const int64_t middle = (first + end) / 2;
  return choose(
      b, b.apply(Op::less, std::get<Operand>(arguments[0]).value, static_cast<double>(middle)), arguments,
      [&](Builder& inner, const Items& items) { return choose_among(site, inner, items, first, middle); },
      [&](Builder& inner, const Items& items) { return choose_among(site, inner, items, middle, end); });
}

/// The items as inputs of another graph. Scalars that are known, as counters are, stay constants.
Items as_inputs_of(Builder& other, Builder& b, const Items& items) {
  Values values = values_of(items);
  for (Value& value : values) {
    const bool is_single = element_count(b.shape(value)) == 1;
    const std::optional<Tensor> known = is_single ? evaluate_constant(b.graph(), value) : std::nullopt;
    value = known ? other.constant(*known) : other.graph().add_input(b.type(value));
  }
  return with_values(items, values);
}

bool is_blank_list(const Item& item) {
  const auto* list = std::get_if<TensorList>(&item);
  return list != nullptr && list->list.form.storage == ListStorage::blank;
}

class LoopTranslator {
 public:
  explicit LoopTranslator(Site& site) : site_(site) {
    for (const int64_t position : site.task.results)
      (is_invariant(site.step, position) ? fixed_positions_ : carried_positions_).insert(position);
    carried_ = site.translator.read_references(site, pick(site.inputs, carried_positions_));
    fixed_ = pick(site.inputs, fixed_positions_);
  }

  Items run() {
    if (unroll()) return place(site_.inputs, carried_positions_, carried_);
    if (std::ranges::any_of(carried_, is_blank_list)) shape_lists_by_first_pass();
    while (true) {
      try {
        const Values last =
            loop(site_, values_of(carried_), values_of(fixed_), std::bind_front(&LoopTranslator::test, this),
                 std::bind_front(&LoopTranslator::step, this));
        return place(site_.inputs, carried_positions_, with_values(carried_, last));
      } catch (const FormsWidened&) {
        carried_ = convert_items(site_, carried_, common_);
      } catch (const ConditionMissing&) {
        return site_.translator.run_blind(site_, condition_causes_);
      }
    }
  }

 private:
  /// The carried items and then the fixed ones, in the places of the bodies' parameters.
  Items arranged(const Items& all) const {
    return place(place(Items(site_.inputs.size()), carried_positions_, all), fixed_positions_,
                 {all.begin() + std::ssize(carried_), all.end()});
  }

  Items arguments(const Values& values) const { return arranged(with_values(joined(carried_, fixed_), values)); }

  Items pass(Builder& b, const Items& all) {
    return path_through(site_, *site_.step.bodies[1], carried_positions_)(b, arranged(all));
  }

  /// What the condition gives now or after one more pass, if that is known. Emits nothing.
  std::optional<bool> foresee(bool after_a_pass) {
    Graph scratch = site_.graph().new_region();
    Builder b(scratch);
    const Items fixed = as_inputs_of(b, site_, fixed_);
    Items carried = as_inputs_of(b, site_, carried_);
    if (after_a_pass) carried = pass(b, joined(carried, fixed));
    const Items results = path_through(site_, *site_.step.bodies[0], {0})(b, arranged(joined(carried, fixed)));
    if (!std::holds_alternative<Operand>(results[0])) return std::nullopt;
    const std::optional<Tensor> known = evaluate_constant(scratch, truth_of(b, results[0]));
    return known ? std::optional(known->integer(0) != 0) : std::nullopt;
  }

  /// Emits passes as straight code, and tells whether that was all of them. A streaming model's loops have just one.
  bool unroll() {
    if (!site_.translator.demands().of(*site_.step.bodies[0], {}).tasks.empty()) return false;
    for (int64_t count = 0; count < kMostUnrolledPasses; ++count) {
      const std::optional<bool> goes_on = foresee(false);
      if (goes_on != true) return goes_on.has_value();
      if (!site_.translator.unrolls_loops && foresee(true) != false) return false;
      carried_ = pass(site_, joined(carried_, fixed_));
    }
    return false;
  }

  /// Later passes may read what the first one writes, so the elements' shape has to be known before they are traced.
  void shape_lists_by_first_pass() {
    Graph scratch = site_.graph().new_region();
    Builder b(scratch);
    Items first;
    try {
      first = pass(b, as_inputs_of(b, site_, joined(carried_, fixed_)));
    } catch (const Error&) {
      return;  // There may never be a first pass. If the fault is in every pass, tracing meets it again.
    }
    first = forms_without(b, first, symbols_bound_within(scratch));
    for (size_t i = 0; i < first.size(); ++i) {
      if (!is_blank_list(carried_[i]) || !std::holds_alternative<TensorList>(first[i])) continue;
      carried_[i] = convert_items(site_, {carried_[i]}, common_forms({carried_[i]}, {first[i]}))[0];
    }
  }

  Values test(Builder& b, const Values& values) {
    const Items results = path_through(site_, *site_.step.bodies[0], {0})(b, arguments(values));
    condition_causes_ = causes_of(results);
    if (!condition_causes_.empty()) throw ConditionMissing();
    return {truth_of(b, results[0])};
  }

  Values step(Builder& b, const Values& values) {
    const Items next = pass(b, with_values(joined(carried_, fixed_), values));
    const Items initial = forms_without(site_, carried_, {});
    common_ = common_forms(
        initial, forms_without(b, next, symbols_of_one_pass(b.graph(), site_.graph().types(values_of(carried_)))));
    if (!have_forms(initial, common_)) throw FormsWidened();
    return values_of(convert_items(b, next, common_));
  }

  Site& site_;
  Ports carried_positions_;
  Ports fixed_positions_;
  Items carried_;  // Before the first pass.
  Items fixed_;
  Items common_;
  Causes condition_causes_;
};

/// TensorFlow 1's conditionals and loops stand under the node of a Merge or a LoopCond, which has none of these.
void check_attributes(Site& site) {
  site.attributes.ignore(
      {"then_branch", "else_branch", "branches", "cond", "body", "output_shapes", "parallel_iterations"});
  site.attributes.check_all_read();
}

}  // namespace

Items translate_branches(Site& site) {
  check_attributes(site);
  Items arguments = site.inputs;
  arguments[0] = site.translator.read_references(site, {arguments[0]})[0];
  if (const Causes causes = causes_of({arguments[0]}); !causes.empty()) return site.translator.run_blind(site, causes);
  const auto& bodies = site.step.bodies;
  const Ports& wanted = site.task.results;
  if (site.step.role == Role::branch) {
    return place({}, wanted,
                 choose(site, truth_of(site, arguments[0]), {arguments.begin() + 1, arguments.end()},
                        path_through(site, *bodies[0], wanted), path_through(site, *bodies[1], wanted)));
  }
  site.inputs[0] = arguments[0];
  const Value index = site.reshape(site.cast(site.tensor(0), DType::i32), {});
  const Value last = site.scalar(DType::i32, static_cast<double>(bodies.size() - 1));
  arguments[0] = Operand{site.apply(Op::select, {site.apply(Op::less, index, 0), last, index})};
  return place({}, wanted, choose_among(site, site, arguments, 0, std::ssize(bodies)));
}

Items translate_loop(Site& site) {
  check_attributes(site);
  return LoopTranslator(site).run();
}

}  // namespace kiln::tensorflow
