#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

/// One operator of the user's model, in the user's words.
struct Source {
  int64_t index = 0;
  std::string op;
  std::string name;

  static void fields(auto& self, auto& visit) {
    visit("index", self.index);
    visit("op", self.op);
    visit("name", self.name);
  }
};

/// "node 3 (CONV_2D 'stem/conv')".
std::string describe(const Source& source);

/// An input or output of an entry function as callers know it.
struct Port {
  std::string name;
  std::string alias{};  ///< A second name that callers may use, such as a signature's key.
  double scale = 0;     ///< real = scale * (stored - zero_point); 0 if the tensor is not quantised.
  int64_t zero_point = 0;

  static void fields(auto& self, auto& visit) {
    visit("name", self.name);
    visit("alias", self.alias);
    visit("scale", self.scale);
    visit("zero_point", self.zero_point);
  }
};

struct Function {
  std::string name;
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  Graph body{};
};

/// A tensor that keeps its value from one call to the next. All entry functions share it.
struct StateVariable {
  std::string name;
  Tensor initial;

  static void fields(auto& self, auto& visit) {
    visit("name", self.name);
    visit("initial", self.initial);
  }
};

/// A symbol in the shapes of inputs, and the values that callers may give it.
struct NamedDim {
  std::string name;
  int64_t low = 0;
  int64_t high = kLargestSymbol;

  static void fields(auto& self, auto& visit) {
    visit("name", self.name);
    visit("low", self.low);
    visit("high", self.high);
  }
};

struct Module {
  std::vector<Source> sources;
  std::vector<StateVariable> state;
  std::vector<Function> functions;
  std::vector<NamedDim> dims{};
};

/// The source nodes of `provenance` for a message, or `fallback` if there are none.
std::string describe(const std::vector<Source>& sources, const Provenance& provenance, std::string_view fallback);

}  // namespace kiln
