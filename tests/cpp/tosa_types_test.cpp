#include <gmock/gmock.h>

#include "harness/machines.h"
#include "harness/tosa_graphs.h"
#include "support/text.h"

// The tables of types, held against those of MLIR, which are generated from the specification.

namespace kiln::test {
namespace {

using namespace tosa;
using enum Element;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Elements = std::vector<Element>;

struct Sample {
  std::string name;
  tosa::Graph graph;
};

Elements all_elements() { return {boolean, int4, int8, int16, int32, int48, fp32, fp16, bf16, fp8e4m3, fp8e5m2}; }

/// The quick run leaves out the convolutions' most far-fetched types.
void add_samples(const Pattern& pattern, Element a, std::vector<Sample>& samples) {
  const auto has = [&](char letter) { return pattern.operands.find(letter) != std::string::npos; };
  const Elements totals = is_float(a) ? Elements{fp16, fp32} : Elements{int32, int48};
  const Elements accumulators = has('B') || pattern.opcode == Opcode::avg_pool2d ? totals : Elements{fp32};
  Elements weights = has('B') ? all_elements() : Elements{a};
  Elements outputs = has('C') ? all_elements() : Elements{a};
  if (has('B') && !full_sweeps()) {
    weights = is_float(a) ? Elements{a} : Elements{int4, int8, int16};
    outputs = is_float(a) ? Elements{fp16, fp32, bf16} : totals;
  }
  for (const Element b : weights) {
    for (const Element c : outputs) {
      for (const Element total : accumulators) {
        samples.push_back(
            {fmt::format("{} {} {} {} {}", name_of(pattern.opcode), name_of(a), name_of(b), name_of(c), name_of(total)),
             pattern.with(a, b, c, total)});
      }
    }
  }
}

/// Each operator with each choice of types.
std::vector<Sample> all_samples() {
  std::vector<Sample> samples;
  for (const Pattern& pattern : patterns()) {
    for (const Element input : all_elements()) add_samples(pattern, input, samples);
  }
  return samples;
}

TEST(TosaTypes, OutsideTheTablesAreRefusedByMlirToo) {
  MlirOpt mlir;
  std::vector<std::string> asked;
  std::set<Opcode> valid;
  size_t refused = 0;
  for (const Sample& sample : all_samples()) {
    const std::vector<Fault> faults = validate(sample.graph).faults;
    for (const Fault& fault : faults) EXPECT_EQ(fault.kind, Fault::Kind::type) << fault.reason;
    if (faults.empty()) {
      valid.insert(sample.graph.main.operators.back().opcode);
    } else if (full_sweeps() || ++refused % 7 == 0) {
      mlir.add(sample.graph);
      asked.push_back(sample.name);
    }
  }
  const std::vector<std::string> answers = mlir.run();
  for (size_t i = 0; i < asked.size(); ++i) EXPECT_EQ(answers[i], "") << asked[i];
  // All but CUSTOM, COND_IF, WHILE_LOOP, VARIABLE and CONST_SHAPE.
  EXPECT_EQ(valid.size(), 70);
}

TEST(TosaTypes, NeedTheProfilesAndExtensionsThatMlirAsksFor) {
  MlirOpt mlir;
  std::vector<std::pair<std::string, bool>> expected;
  for (const Sample& sample : all_samples()) {
    const Validation validation = validate(sample.graph);
    if (!validation.faults.empty()) continue;
    const Device& needs = validation.needs;
    ASSERT_EQ(needs.profiles.size(), 1) << sample.name;
    const auto ask = [&](const Device& device, Fault::Kind kind, std::string_view lacking) {
      const std::vector<Fault> faults = validate(sample.graph, device).faults;
      for (const Fault& fault : faults) {
        EXPECT_EQ(fault.kind, kind) << fault.reason;
        EXPECT_THAT(fault.reason, HasSubstr(lacking));
      }
      mlir.add(sample.graph, device);
      expected.emplace_back(fmt::format("{} without {}", sample.name, lacking), faults.empty());
      return faults.empty();
    };
    EXPECT_TRUE(ask(needs, {}, "anything else")) << sample.name;
    const bool is_integer = needs.profiles.contains(Profile::integer);
    ask({{is_integer ? Profile::floating : Profile::integer}}, Fault::Kind::profile, name_of(*needs.profiles.begin()));
    for (const Extension extension : needs.extensions) {
      Device device;
      device.extensions.erase(extension);
      EXPECT_FALSE(ask(device, Fault::Kind::extension, name_of(extension))) << sample.name;
    }
  }
  const std::vector<std::string> answers = mlir.run();
  for (size_t i = 0; i < answers.size(); ++i) EXPECT_EQ(expected[i].second, !answers[i].empty()) << expected[i].first;
}

TEST(TosaTypes, ThatEitherProfileOffersAddNoProfile) {
  tosa::Graph graph = one_operator(Opcode::add, "int32[2] int32[2] -> int32[2]");
  EXPECT_THAT(validate(graph).needs.profiles, ElementsAre(Profile::integer));
  EXPECT_THAT(validate(graph, {{Profile::floating}}).needs.profiles, ElementsAre(Profile::floating));

  graph.main.tensors.push_back({fp32, {2}});
  graph.main.operators.push_back({Opcode::cast, {2}, {3}});
  EXPECT_THAT(validate(graph).needs.profiles, ElementsAre(Profile::floating));

  graph.main.tensors.push_back({int32, {2}});
  graph.main.operators.push_back({Opcode::clz, {2}, {4}});
  EXPECT_THAT(validate(graph).needs.profiles, ElementsAre(Profile::integer, Profile::floating));
}

TEST(TosaTypes, OfAnInputThatNothingReadsCount) {
  const tosa::Graph graph{passing("bf16[2]", {0})};
  EXPECT_EQ(validate(graph).needs, (Device{{Profile::floating}, {Extension::bf16}}));
}

TEST(TosaTypes, FaultsSayWhatToDo) {
  const std::vector<Fault> wrong = validate(one_operator(Opcode::add, "int8[2] int8[2] -> int8[2]")).faults;
  ASSERT_EQ(wrong.size(), 1);
  EXPECT_EQ(wrong[0].reason, "ADD is in no profile or extension for int8");
  EXPECT_EQ(wrong[0].remedy, "change the model's types to one of: int32, fp16, fp32, bf16");
  EXPECT_THAT(wrong[0].provenance, ElementsAre(7));

  // The constant needs the profile too, but is part of the same source operator.
  const std::vector<Fault> lacking =
      validate(one_operator(Opcode::add, "fp32[2] fp32[2]=1 -> fp32[2]"), {{Profile::integer}}).faults;
  ASSERT_EQ(lacking.size(), 1);
  EXPECT_EQ(lacking[0].reason, "ADD needs PRO-FP for fp32");
  EXPECT_THAT(lacking[0].remedy, HasSubstr("quantise"));
}

TEST(TosaDevices, AreSpelledFreely) {
  EXPECT_EQ(parse_device("", "", ""), Device{});
  EXPECT_EQ(parse_device("all", "ALL", "8k"), Device{});
  EXPECT_EQ(parse_device("pro_int+PRO-FP", "", "8K"), Device{});
  for (const char* profile : {"pro-int", "PRO_INT", "int", "Integer"})
    EXPECT_THAT(parse_device(profile, "", "").profiles, ElementsAre(Profile::integer)) << profile;
  EXPECT_EQ(
      parse_device("float", "doubleround, EXT-INT16 control_flow", "NONE"),
      (Device{{Profile::floating}, {Extension::int16, Extension::controlflow, Extension::doubleround}, Level::none}));
  EXPECT_THAT(parse_device("", "none", "").extensions, IsEmpty());
  for (const Extension extension : all_extensions())
    EXPECT_THAT(parse_device("", name_of(extension), "").extensions, ElementsAre(extension));
}

TEST(TosaDevices, AWrongNameGetsTheRightOnes) {
  const auto refuses = [](const char* text) { return testing::ThrowsMessage<Error>(HasSubstr(text)); };
  EXPECT_THAT([] { parse_device("int,bi", "", ""); }, refuses("no profile 'bi'; choose from PRO-INT, PRO-FP"));
  EXPECT_THAT([] { parse_device("none", "", ""); }, refuses("no profile 'none'"));
  EXPECT_THAT([] { parse_device(",", "", ""); }, refuses("no profile ','"));
  EXPECT_THAT([] { parse_device("", "int64", ""); }, refuses("no extension 'int64'; choose from EXT-INT16, EXT-INT4"));
  EXPECT_THAT([] { parse_device("", "", "4k"); }, refuses("no level '4k'; choose from 8K, none"));
}

}  // namespace
}  // namespace kiln::test
