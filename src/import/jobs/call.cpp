#include "import/jobs/call.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace kiln::jobs {

Call::Call(Builder& builder, const Entry& entry, std::vector<std::optional<Value>> operands,
           const std::vector<std::string>& attributes, const Warn& warn)
    : builder_(builder), entry_(entry), operands_(std::move(operands)) {
  std::vector<std::string> first_names;
  std::map<std::string, std::string> first_name_of;
  for (const std::string& spellings : attributes) {
    const std::vector<std::string> names = split(spellings, "|");
    first_names.push_back(names.empty() ? "" : names[0]);
    for (const std::string& name : names) first_name_of[name] = names[0];
  }
  for (const Attribute& given : entry.attributes) {
    if (const auto known = first_name_of.find(given.name); known != first_name_of.end())
      require(attributes_.emplace(known->second, &given).second, "it has {} twice", quote(known->second));
  }
  // Names change from one release of a client to the next, and positions do not.
  for (const Attribute& given : entry.attributes) {
    if (first_name_of.contains(given.name)) continue;
    if (given.position >= first_names.size() || !attributes_.emplace(first_names[given.position], &given).second) {
      unsupported("the attribute {} is not known; it takes {}",
                  given.name.empty() ? fmt::format("at position {}", given.position) : quote(given.name),
                  first_names.empty() ? "none" : join(first_names, ", "));
    }
    if (!given.name.empty()) {
      warn(fmt::format("{}: the attribute {} is taken for {}, by its position", printable(entry.type),
                       quote(given.name), quote(first_names[given.position])));
    }
  }
}

Value Call::operand(size_t index) const {
  require(has_operand(index), "it needs an operand at position {}", index);
  return *operands_[index];
}

Values Call::operands() const {
  Values given;
  for (const std::optional<Value>& operand : operands_) {
    if (operand) given.push_back(*operand);
  }
  return given;
}

const Attribute& Call::attribute(const std::string& name) const {
  require(has(name), "it needs the attribute {}", quote(name));
  return *attributes_.at(name);
}

double Call::real(const std::string& name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  require(attribute(name).numbers.size() == 1, "the attribute {} must be one number", quote(name));
  return attribute(name).numbers[0];
}

int64_t Call::integer(const std::string& name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Ints values = integers(name);
  require(values.size() == 1, "the attribute {} must be one integer", quote(name));
  return values[0];
}

Ints Call::integers(const std::string& name, std::optional<Ints> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Attribute& given = attribute(name);
  const auto is_whole = [](double number) { return std::abs(number) <= INT32_MAX && number == std::floor(number); };
  require(!given.text && std::ranges::all_of(given.numbers, is_whole), "the attribute {} must hold 32-bit integers",
          quote(name));
  return {given.numbers.begin(), given.numbers.end()};
}

bool Call::flag(const std::string& name) const {
  if (!has(name)) return false;
  const std::vector<double>& numbers = attribute(name).numbers;
  require(numbers.size() == 1 && (numbers[0] == 0 || numbers[0] == 1), "the attribute {} must be true or false",
          quote(name));
  return numbers[0] == 1;
}

std::string Call::word(const std::string& name) const {
  require(attribute(name).text.has_value(), "the attribute {} must be a string", quote(name));
  return to_upper(*attribute(name).text);
}

}  // namespace kiln::jobs
