#include "harness/machines.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "remote/qemu.h"

namespace kiln::test {
namespace {

Machine make_machine(std::string name, std::string_view target_name) {
  const Target host = codegen::resolve_target("host");
  Target target = codegen::resolve_target(target_name);
  const bool has_features = std::ranges::all_of(target.features, [&](const Feature& f) { return host.has(f.name); });
  if (target.arch == host.arch && has_features) return {std::move(name), target, Machine::Way::native};
  if (target.arch != Arch::x86_64) return {std::move(name), target, Machine::Way::qemu};
  // A CPU with AVX-512 VNNI has the 256-bit instructions too, in another encoding.
  target.arch = host.arch;
  target.cpu = host.cpu;
  target.features = host.features;
  // The matrix unit has no stand-in, so without one its operands' layout alone is tested.
  target.vectors.matrix_unit = target.vectors.bfloat16_dot = false;
  return {std::move(name), target, Machine::Way::split};
}

void run_program(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  require(posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0, "cannot start {}",
          words[0]);
  waitpid(child, &status, 0);
  require(!WIFSIGNALED(status), "the library crashed with signal {}", WTERMSIG(status));
  require(status == 0, "the run failed");
}

}  // namespace

Tensors Machine::run(const Module& module, const Tensors& inputs, CompileOptions options) const {
  return run_each(module, {inputs}, std::move(options))[0];
}

std::vector<Tensors> Machine::run_each(const Module& module, const std::vector<Tensors>& sets,
                                       CompileOptions options) const {
  const TemporaryDirectory folder;
  options.verify_passes = true;
  Compilation(module, target, std::move(options)).library().save(folder / "model.so");
  std::string raw;
  for (const Tensors& inputs : sets) {
    for (const Tensor& input : inputs) {
      Ints header = input.extents();
      header.insert(header.begin(), static_cast<int64_t>(input.bytes().size()));
      raw.append(reinterpret_cast<const char*>(header.data()), header.size() * sizeof(int64_t));
      raw += input.bytes().text();
    }
  }
  write_file(folder / "inputs", raw);

  const Path runner = std::filesystem::read_symlink("/proc/self/exe")
                          .replace_filename(fmt::format("run_library-{}", name_of(target.arch)));
  std::vector<std::string> command = {runner, folder / "model.so",        folder / "inputs", folder / "outputs",
                                      "3",    std::to_string(sets.size())};
  if (way == Way::qemu) {
    const bool is_wide = target.arch == Arch::aarch64;
    const std::string root = is_wide ? "/usr/aarch64-linux-gnu" : "/usr/arm-linux-gnueabihf";
    command.insert(command.begin(),
                   {is_wide ? "qemu-aarch64" : "qemu-arm", "-cpu", nearest_qemu_cpu(target, target.arch), "-L", root,
                    "-E", "LD_LIBRARY_PATH=" + root + "/lib"});
  }
  run_program(command);

  const Bytes results = read_file(folder / "outputs");
  const Graph& graph = module.functions[0].body;
  size_t offset = 0;
  const auto take = [&](int64_t size) { return results.slice(std::exchange(offset, offset + size), size); };
  std::vector<Tensors> all(sets.size());
  for (Tensors& outputs : all) {
    for (const Type& type : graph.types(graph.outputs())) {
      const int64_t numbers = type.rank() + 1;
      const Ints header = Tensor(DType::i64, {numbers}, take(numbers * size_of(DType::i64))).integers();
      outputs.emplace_back(type.dtype, Ints(header.begin() + 1, header.end()), take(header[0]));
    }
  }
  return all;
}

const std::vector<Machine>& machines() {
  static const std::vector<Machine> kMachines = {
      make_machine("sse2", "x86-64"),
      make_machine("avx2", "x86-64-v3"),
      make_machine("avx512", "x86-64-v4"),
      make_machine("neon", "aarch64"),
      make_machine("a53", "cortex-a53"),
      make_machine("a7", "cortex-a7"),
      make_machine("i8mm", "neoverse-v1"),
      make_machine("avxvnni", "alderlake"),
      make_machine("avx512vnni", "cascadelake"),
      make_machine("dotprod", "cortex-a76"),
      make_machine("amx", "sapphirerapids"),
  };
  return kMachines;
}

bool full_sweeps() {
  const char* setting = secure_getenv("KILN_FULL_TESTS");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace kiln::test
