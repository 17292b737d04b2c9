#pragma once

#include <functional>
#include <map>

#include "import/jobs/op_list.h"
#include "ir/builder.h"

namespace kiln::jobs {

using Warn = std::function<void(const std::string&)>;

/// One entry of the list, as its lowering sees it: operands in their logical order, and attributes by name.
class Call {
 public:
  /// Each of `attributes` is the names, between bars, that one position has had. The first is the one to ask for.
  Call(Builder& builder, const Entry& entry, std::vector<std::optional<Value>> operands,
       const std::vector<std::string>& attributes, const Warn& warn);

  Builder& builder() const { return builder_; }
  const Entry& entry() const { return entry_; }

  bool has_operand(size_t index) const { return index < operands_.size() && operands_[index]; }
  Value operand(size_t index) const;
  /// Those that are not omitted.
  Values operands() const;

  bool has(const std::string& name) const { return attributes_.contains(name); }
  const Attribute& attribute(const std::string& name) const;
  // Without a fallback, the attribute is required.
  double real(const std::string& name, std::optional<double> fallback = {}) const;
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  Ints integers(const std::string& name, std::optional<Ints> fallback = {}) const;
  bool flag(const std::string& name) const;
  /// In capitals.
  std::string word(const std::string& name) const;

 private:
  Builder& builder_;
  const Entry& entry_;
  std::vector<std::optional<Value>> operands_;
  std::map<std::string, const Attribute*> attributes_;
};

}  // namespace kiln::jobs
