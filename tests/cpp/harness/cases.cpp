#include "harness/cases.h"

#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "ir/text.h"
#include "report/verify.h"
#include "support/text.h"

namespace kiln::test {

Tensor Cases::random(const Ints& extents, DType dtype) {
  TensorBuffer buffer(dtype, extents);
  for (int64_t i = 0, count = buffer.size(); i < count; ++i) {
    if (is_float(dtype)) {
      buffer.set_real(i, static_cast<double>(random_() >> 11U) * 0x1p-52 - 1);
    } else {
      buffer.set_integer(i, static_cast<int64_t>(dtype == DType::boolean ? random_() % 2 : random_()));
    }
  }
  return std::move(buffer).finish();
}

Value Cases::input(Tensor value) {
  signature_.inputs.push_back({fmt::format("input {}", feeds_.size())});
  return add_input(feeds_.emplace_back(std::move(value)).type());
}

Value Cases::open_input(const Shape& shape, DType dtype) {
  signature_.inputs.push_back({fmt::format("input {}", feeds_.size())});
  feeds_.emplace_back();
  return add_input({dtype, shape});
}

void Cases::output(Value value, const std::string& description) {
  signature_.outputs.push_back(
      {fmt::format("output {} ({}) {}", outputs().size(), to_string(type(value)), description)});
  Values all = outputs();
  all.push_back(value);
  set_outputs(all);
}

Module Cases::module() const {
  return {{}, {}, {{"main", signature_.inputs, signature_.outputs, static_cast<const Graph&>(*this)}}};
}

Tensors Cases::interpret() const {
  const Module whole = module();
  return Interpreter(whole).run(whole.functions[0], feeds_);
}

Plan Cases::plan(const std::vector<std::string>& disabled_passes, const std::string& target) const {
  return Compilation(module(), codegen::resolve_target(target), {.disabled_passes = disabled_passes}).plan();
}

std::string Cases::launches(const std::vector<std::string>& disabled_passes) const {
  const Plan planned = plan(disabled_passes);
  return join(planned.entries[0].launches, " ",
              [&](const Launch& launch) { return family_name(planned.kernels[launch.kernel].kernel); });
}

void Cases::expect_compiled_matches(const Machine& machine, const CompileOptions& options, double tolerance) const {
  expect_matches(machine.run(module(), feeds_, options), interpret(), tolerance);
}

void Cases::expect_compiled_matches_at(const Machine& machine, const std::vector<DimBindings>& bindings, bool bounded) {
  Module whole = module();
  for (const auto& [name, value] : bounded ? bindings[0] : DimBindings{}) {
    NamedDim& dim = whole.dims.emplace_back(NamedDim{name, 0, value});
    for (const DimBindings& other : bindings) dim.high = std::max(dim.high, other.at(name));
  }
  std::vector<Tensors> sets;
  for (const DimBindings& binding : bindings) {
    for (size_t i = 0; i < feeds_.size(); ++i) {
      const Type& open = type(inputs()[i]);
      Ints extents;
      for (const Dim dim : open.shape) extents.push_back(dim.evaluate(binding));
      if (!is_static(open.shape)) feeds_[i] = random(extents, open.dtype);
    }
    sets.push_back(feeds_);
  }
  const std::vector<Tensors> got = machine.run_each(whole, sets);
  for (size_t i = 0; i < sets.size(); ++i) {
    SCOPED_TRACE(testing::PrintToString(bindings[i]));
    expect_matches(got[i], Interpreter(whole).run(whole.functions[0], sets[i]),
                   sets[i][0].dtype() == DType::f64 ? 1e-13 : 1e-5);
  }
}

void Cases::expect_matches(const Tensors& got, const Tensors& expected, double tolerance) const {
  ASSERT_FALSE(expected.empty());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_LE(difference(got[i], expected[i]), is_float(got[i].dtype()) ? tolerance : 0) << signature_.outputs[i].name;
  }
}

Tensor floats(const Ints& extents, const std::vector<double>& values) {
  return Tensor::of_reals(DType::f32, extents, values);
}

Tensor integers(DType dtype, const Ints& values) { return Tensor::of_integers(dtype, {std::ssize(values)}, values); }

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

Module parse_graph(std::string_view graph, int inputs, int outputs) {
  std::string text = "kiln_ir 1 function \"main\" ";
  for (int i = 0; i < inputs; ++i) text += fmt::format("input {{name=\"in{}\"}} ", i);
  for (int i = 0; i < outputs; ++i) text += fmt::format("output {{name=\"out{}\"}} ", i);
  return parse_module(text.append("graph ").append(graph));
}

}  // namespace kiln::test
