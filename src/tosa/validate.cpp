#include "tosa/validate.h"

#include <algorithm>
#include <map>

#include "support/text.h"
#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

using Kind = Fault::Kind;

constexpr std::string_view kMalformedRemedy = "write the graph again, with a tool that follows TOSA 1.0";

/// Who is being judged.
struct Subject {
  std::string name;
  Provenance provenance{};
  /// A constant has the faults of the operator that reads it, which is the better one to name.
  bool is_constant = false;
};

class Validator {
 public:
  Validator(const Graph& graph, const Device& device) : graph_(graph), device_(device) {
    result_.needs = {{}, {}, Level::eight_k};
  }

  Validation run() && {
    for (const TensorInfo& variable : graph_.variables) declare(variable);
    if (is_well_formed(graph_.main)) check_block(graph_.main, 0);
    for (const auto& [name, variable] : variables_) {
      if (variable.is_used) continue;
      const Subject subject{"the variable " + quote(name)};
      check_unused(subject, Opcode::variable, *variable.tensor);
      need(subject, "", Extension::variable);
    }
    if (std::set<Profile>& profiles = result_.needs.profiles; profiles.empty())
      profiles.insert(device_.profiles.empty() ? Profile::integer : *device_.profiles.begin());
    return std::move(result_);
  }

 private:
  struct Variable {
    const TensorInfo* tensor;
    bool is_used = false;
  };

  struct Reported {
    size_t index;
    bool by_constant;
  };

  void report(const Subject& subject, Kind kind, const std::string& predicate, std::string_view remedy) {
    std::string reason = subject.name + " " + predicate;
    // What a device lacks is said once for each source operator, however many TOSA operators it became.
    const std::string key = kind == Kind::invalid || kind == Kind::type ? reason : std::string(remedy);
    const auto [entry, is_new] =
        reported_.try_emplace({subject.provenance, key}, Reported{result_.faults.size(), subject.is_constant});
    if (is_new) {
      result_.faults.push_back({kind, subject.provenance, std::move(reason), std::string(remedy)});
    } else if (entry->second.by_constant && !subject.is_constant) {
      result_.faults[entry->second.index].reason = std::move(reason);
      entry->second.by_constant = false;
    }
  }

  /// Whether `check` found every rule kept.
  bool obeys(const Subject& subject, const auto& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      report(subject, Kind::invalid, error.what(), "change its operands or attributes to meet this rule of TOSA 1.0");
      return false;
    }
  }

  void need(const Subject& subject, std::string_view when, Extension extension) {
    result_.needs.extensions.insert(extension);
    if (device_.extensions.contains(extension)) return;
    std::string_view otherwise = "avoid this type in the model";
    switch (extension) {
      case Extension::int16: otherwise = "quantise the model's activations to int8"; break;
      case Extension::int4: otherwise = "quantise the model's weights to int8"; break;
      case Extension::fft: otherwise = "compute the transform outside the model"; break;
      case Extension::variable: otherwise = "pass the state as inputs and outputs"; break;
      case Extension::controlflow: otherwise = "unroll the model's loops and replace its branches by selections"; break;
      case Extension::doubleround:
      case Extension::inexactround: otherwise = "use a model that rounds once, or one in floating point"; break;
      case Extension::dynamic: otherwise = "make that operand a constant"; break;
      default: break;
    }
    report(subject, Kind::extension, fmt::format("needs {}{}", name_of(extension), when),
           fmt::format("choose a device with {}, or {}", name_of(extension), otherwise));
  }

  /// False if no device has the operator for these types.
  bool need(const Subject& subject, Opcode opcode, const Types& types) {
    const std::optional<Requirement> requirement = requirement_of(opcode, types);
    if (!requirement) {
      report(subject, Kind::type, fmt::format("is in no profile or extension for {}", to_string(types)),
             "change the model's types to one of: " + offered_types(opcode, types.input));
      return false;
    }
    if (const std::optional<Profile> profile = requirement->profile) {
      result_.needs.profiles.insert(*profile);
      if (!device_.profiles.contains(*profile)) {
        report(subject, Kind::profile, fmt::format("needs {} for {}", name_of(*profile), to_string(types)),
               fmt::format("choose a device with {}, or {}", name_of(*profile),
                           profile == Profile::floating ? "quantise the whole model to int8, inputs and outputs too"
                                                        : "compute this in floating point"));
      }
    }
    for (const Extension extension : requirement->extensions) need(subject, " for " + to_string(types), extension);
    return true;
  }

  /// False if no level allows them.
  bool need(const Subject& subject, const std::vector<Excess>& excesses) {
    for (const Excess& excess : excesses) {
      result_.needs.level = Level::none;
      if (excess.at_any_level) {
        report(subject, Kind::invalid,
               fmt::format("has {}, and no level allows more than {}", excess.what, excess.limit), excess.remedy);
      } else if (device_.level == Level::eight_k) {
        report(subject, Kind::level, fmt::format("has {}, and level 8K allows {}", excess.what, excess.limit),
               fmt::format("choose a device of level none, or {}", excess.remedy));
      }
    }
    return std::ranges::none_of(excesses, &Excess::at_any_level);
  }

  bool admits(const Subject& subject, const TensorInfo& tensor) {
    return obeys(subject, [&] { check_tensor(tensor); }) && need(subject, find_excesses(tensor));
  }

  /// For a tensor that no operator answers for.
  void check_unused(const Subject& subject, Opcode like, const TensorInfo& tensor) {
    if (admits(subject, tensor)) need(subject, like, {tensor.element});
  }

  void declare(const TensorInfo& variable) {
    obeys({"the variable " + quote(variable.name)}, [&] {
      check_tensor(variable);
      require(variables_.try_emplace(variable.name, Variable{&variable}).second, "is declared twice");
    });
  }

  void check_access(const Use& use) {
    const std::string& name = use.op.attributes.name;
    const auto found = variables_.find(name);
    require(found != variables_.end(), "uses the variable {}, which is not declared", quote(name));
    found->second.is_used = true;
    const TensorInfo& variable = *found->second.tensor;
    const TensorInfo& value = use.op.opcode == Opcode::variable_read ? use.output() : use.input();
    if (value.element != variable.element || value.shape != variable.shape)
      fail("has {} for the variable {}, which is {}", to_string(value), quote(name), to_string(variable));
  }

  bool is_well_formed(const Block& block, const Provenance& owner = {}) {
    const std::optional<Malformation> found = find_malformation(block);
    if (found) {
      result_.faults.push_back({Kind::invalid, found->provenance.empty() ? owner : found->provenance, found->reason,
                                std::string(kMalformedRemedy)});
    }
    return !found;
  }

  void need_extensions(const Subject& subject, const Use& use) {
    const Opcode opcode = use.op.opcode;
    const RoundingMode rounding = use.op.attributes.rounding_mode;
    if (opcode == Opcode::fft2d || opcode == Opcode::rfft2d) need(subject, "", Extension::fft);
    if (!use.op.regions.empty()) need(subject, "", Extension::controlflow);
    if (accesses_variable(opcode)) need(subject, "", Extension::variable);
    if (opcode == Opcode::rescale && rounding != RoundingMode::single_round) {
      need(subject, " for its rounding",
           rounding == RoundingMode::double_round ? Extension::doubleround : Extension::inexactround);
    }
    if (const std::optional<std::string_view> operand = find_run_time_operand(use))
      need(subject, fmt::format(", since its {} is not a constant", *operand), Extension::dynamic);
  }

  static bool accesses_variable(Opcode opcode) {
    return opcode == Opcode::variable_read || opcode == Opcode::variable_write;
  }

  /// The limit on nesting bounds the recursion.
  void check_operator(const Use& use, int64_t depth) {
    const Operator& op = use.op;
    const Subject subject{std::string(name_of(op.opcode)), op.provenance, op.opcode == Opcode::constant};
    for (const TensorIds* ids : {&op.inputs, &op.outputs}) {
      if (!std::ranges::all_of(*ids, [&](TensorId id) { return admits(subject, use.block.tensors[id]); })) return;
    }
    if (!std::ranges::all_of(op.regions, [&](const Block& region) { return is_well_formed(region, op.provenance); }))
      return;
    std::optional<Types> types;
    const auto check_signature = [&] {
      types = check_operands(use);
      if (accesses_variable(op.opcode)) check_access(use);
    };
    if (!obeys(subject, check_signature) || (types && !need(subject, op.opcode, *types))) return;
    std::vector<Excess> excesses;
    const auto check_rest = [&] {
      check_conditions(use);
      excesses = find_excesses(use, depth);
    };
    if (!obeys(subject, check_rest) || !need(subject, excesses)) return;
    need_extensions(subject, use);
    for (const Block& region : op.regions) check_block(region, depth + 1);
  }

  void check_block(const Block& block, int64_t depth) {
    if (depth == 0) {
      std::set<TensorId> unread(block.inputs.begin(), block.inputs.end());
      for (const Operator& op : block.operators) {
        // An operator on lists takes any types, and so says nothing of them.
        if (!op.regions.empty() || op.opcode == Opcode::custom) continue;
        for (const TensorId id : op.inputs) unread.erase(id);
      }
      for (const TensorId id : unread)
        check_unused({"the input " + quote(block.tensors[id].name)}, Opcode::identity, block.tensors[id]);
    }
    for (const Operator& op : block.operators) {
      if (op.opcode != Opcode::stand_in) check_operator({block, op}, depth);
    }
  }

  const Graph& graph_;
  const Device& device_;
  Validation result_;
  std::map<std::string, Variable> variables_;
  std::map<std::pair<Provenance, std::string>, Reported> reported_;
};

}  // namespace

std::string_view name_of(Fault::Kind kind) {
  static constexpr std::string_view kNames[] = {"invalid", "type", "profile", "extension", "level"};
  return kNames[static_cast<size_t>(kind)];
}

Validation validate(const Graph& graph, const Device& device) { return Validator(graph, device).run(); }

}  // namespace kiln::tosa
