#include "codegen/c_header.h"

#include "codegen/embedded.h"
#include "codegen/prefix.h"
#include "codegen/user_code.h"
#include "support/text.h"

namespace kiln::codegen {
namespace {

/// A part of kiln_runtime.h for the header to repeat, with its guard.
std::string_view guarded_part(std::string_view guard) {
  const std::string end = fmt::format("#endif /* {} */", guard);
  const std::string_view text = embedded_file("kiln_runtime.h");
  const size_t start = text.find(fmt::format("#ifndef {}", guard));
  return text.substr(start, text.find(end) + end.size() - start);
}

std::string declare_user_functions(const Plan& plan) {
  std::string text;
  for (const std::string& name : user_functions(plan)) text += fmt::format("kiln_custom_function {};\n", name);
  if (text.empty()) return text;
  return fmt::format("\n{}\n\n/* The model's custom operators. Define those that were not given with a file. */\n{}",
                     guarded_part("KILN_OPERATOR_TYPES"), text);
}

/// A name from the model, with no character left that could end a comment, a string or a line.
std::string inert(std::string_view name) {
  std::string text;
  for (const unsigned char c : name) {
    const bool plain =
        c >= ' ' && c <= '~' && std::string_view("*?\"\\").find(static_cast<char>(c)) == std::string_view::npos;
    text += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return '"' + text + '"';
}

std::string c_type(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "uint8_t";
    case DType::f16:
    case DType::bf16: return "uint16_t";
    case DType::f32: return "float";
    case DType::f64: return "double";
    default: return fmt::format("{}_t", name_of(dtype));
  }
}

/// Appends the ports' macros to `text`, and their parameters to `parameters`.
void declare_ports(const Entry& entry, const std::vector<PlannedPort>& ports, std::string_view role,
                   const std::string& macro_prefix, std::string& text, std::vector<std::string>& parameters) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto& [port, type] = ports[i];
    const std::string macro = fmt::format("{}_{}{}", macro_prefix, to_upper(role), i);
    text += fmt::format("/* {}{} is {} */\n", role, i, to_string(type));
    text += fmt::format("#define {}_NAME {}\n", macro, inert(port.name));
    if (!entry.has_static_ports()) text += fmt::format("#define {}_RANK {}\n", macro, type.rank());
    if (is_static(type.shape)) {
      text += fmt::format("#define {}_COUNT {}\n", macro, element_count(type.shape).constant());
      text += fmt::format("#define {}_BYTES {}\n", macro, type.byte_size());
    } else if (const std::optional<int64_t> most = most_bytes(entry, type)) {
      text += fmt::format("#define {}_MAX_BYTES {}\n", macro, *most);
    }
    if (port.scale != 0) {
      text +=
          fmt::format("#define {}_SCALE {:#}\n#define {}_ZERO_POINT ({})\n", macro, port.scale, macro, port.zero_point);
    }
    parameters.push_back(fmt::format("{}{}* {}{}", role == "input" ? "const " : "", c_type(type.dtype), role, i));
  }
}

std::string declare_entry(const Plan& plan, size_t index) {
  const Entry& entry = plan.entries[index];
  const std::string macro_prefix = to_upper(index == 0 ? any_prefix() : any_prefix() + "_" + to_identifier(entry.name));
  std::string text;
  std::vector<std::string> parameters = {"kiln_instance* instance"};
  declare_ports(entry, entry.inputs, "input", macro_prefix, text, parameters);
  declare_ports(entry, entry.outputs, "output", macro_prefix, text, parameters);
  if (!entry.has_static_ports())
    parameters = {parameters[0], "const kiln_buffer* inputs", "const kiln_buffer* outputs"};
  return text + fmt::format(
                    "\n/* Arrays are dense and row-major. An output must not overlap any other array. */\n"
                    "kiln_status {}({});\n\n",
                    run_symbol(plan, index), join(parameters, ", "));
}

constexpr std::string_view kTemplate =
    R"(/* A model compiled by Tensorkiln {version} for the target {target}. Generated: do not edit. */
#ifndef KILN_MODEL_{PREFIX}_H
#define KILN_MODEL_{PREFIX}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{common_types}
{user_functions}
#define {PREFIX}_WEIGHTS_BYTES {weights}
#define {PREFIX}_STATE_BYTES {state}
#define {PREFIX}_SCRATCH_BYTES(threads) ((size_t){scratch} + (size_t)(threads) * {thread_scratch})

/* options may be NULL: one thread, and memory that the instance owns. */
kiln_status {prefix}_create(const kiln_options* options, kiln_instance** instance);

{entries}/* Puts the state back to what it was after create. */
kiln_status {prefix}_reset(kiln_instance* instance);
void {prefix}_destroy(kiln_instance* instance);

/* What went wrong, and what to do about it. */
const char* {prefix}_status_text(kiln_status status);

/* The same model for code written against kiln_runtime.h. */
const kiln_model* {prefix}_model(void);

#ifdef __cplusplus
}}
#endif

#endif
)";

}  // namespace

bool is_generated_header(std::string_view text) { return text.starts_with(kTemplate.substr(0, kTemplate.find('{'))); }

std::string c_header(std::span<const Plan> plans, const std::optional<BackendLink>& link) {
  const Plan& plan = plans.front();
  const std::string targets =
      join(without_fallbacks(plans, link), ", ", [](const Plan& each) { return inert(each.target.name); });
  std::string entries;
  for (size_t index = 0; index < plan.entries.size(); ++index) entries += declare_entry(plan, index);
  if (!std::ranges::all_of(plan.entries, &Entry::has_static_ports)) {
    entries = fmt::format(
        "{}\n\n{}/* An output of the last run. If its data was NULL, the instance keeps it until the next. */\n"
        "const void* {}_output(const kiln_instance* instance, int32_t index);\n",
        guarded_part("KILN_BUFFER_TYPE"), entries, any_prefix());
  }
  if (link && link->uses_device) {
    entries += fmt::format(
        "/* Names the GPU that an instance runs on, or \"cpu\". If it fell back to the CPU, the status says why. */\n"
        "kiln_status {}_device(const kiln_instance* instance, const char** name);\n\n",
        any_prefix());
  }
  return fmt::format(fmt::runtime(kTemplate), fmt::arg("version", KILN_VERSION), fmt::arg("target", targets),
                     fmt::arg("prefix", any_prefix()), fmt::arg("PREFIX", to_upper(any_prefix())),
                     fmt::arg("common_types", guarded_part("KILN_COMMON_TYPES")),
                     fmt::arg("user_functions", declare_user_functions(plan)), fmt::arg("weights", plan.weights_size),
                     fmt::arg("state", plan.state_size), fmt::arg("scratch", plan.scratch_size),
                     fmt::arg("thread_scratch", plan.thread_scratch_size), fmt::arg("entries", entries));
}

}  // namespace kiln::codegen
