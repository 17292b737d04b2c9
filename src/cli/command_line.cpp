// The verbs and their flags. This is the only file that includes CLI11, which is slow to compile.
#include <kiln.h>
#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "cli/colour.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "cli/terminal.h"
#include "import/archive/archive.h"
#include "io/constant.h"
#include "support/leftovers.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

constexpr const char* kCompileGroup = "Compiling";
constexpr const char* kTosaGroup = "TOSA";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("kiln ") + KILN_VERSION);
    app_.require_subcommand(0, 1);
    add_verb("inspect", inspect, "Show inputs, outputs, operators, work and memory", true);
    add_check_verb();
    add_compile_verb();
    add_run_verb();
    add_bench_verb();
    add_verify_verb();
    add_tune_verb();
    add_targets_verb();
    add_cache_verb();
    add_serve_verb();
    add_completion_verb();
  }

  int main(int argc, const char* const* argv) {
    try {
      const std::optional<ExitStatus> status = parse(tidy_words({argv + std::min(argc, 1), argv + argc}));
      return status ? *status : run_verb();
    } catch (const Error& error) {
      tell(Severity::error, error.what());
      return kBadInput;
    }
  }

 private:
  using Command = std::function<ExitStatus(const Arguments&)>;

  /// Gives a status if there is no verb to run.
  std::optional<ExitStatus> parse(std::vector<std::string> words) {
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::CallForHelp&) {
      const bool coloured = shows_colour(STDOUT_FILENO);
      const std::optional<Verb> verb = chosen_verb();
      print(verb ? format_help(*verb, coloured) : format_overview(syntax(), coloured));
      return kDone;
    } catch (const CLI::CallForVersion& version) {
      print(version.what() + std::string("\n"));
      return kDone;
    } catch (const CLI::ParseError& error) {
      const std::optional<Verb> verb = chosen_verb();
      const std::vector<std::string> extras = app_.remaining(/*recurse=*/true);
      std::string hint = extras.empty() ? "" : hint_for(extras[0], verb ? &*verb : nullptr, syntax());
      if (hint.empty() && verb && error.get_name() == "RequiredError") hint = "usage: " + usage_of(*verb);
      fail("{}; see `kiln {}--help`{}", error.what(), verb ? verb->name + " " : "", hint.empty() ? "" : "\n  " + hint);
    }
    if (!app_.get_subcommands().empty()) return std::nullopt;
    std::cerr << format_overview(syntax(), shows_colour(STDERR_FILENO));
    return kBadInput;
  }

  ExitStatus run_verb() {
    const CLI::App* verb = app_.get_subcommands()[0];
    for (const CLI::Option* option : verb->get_options()) {
      if (option->get_group() == kCompileGroup && option->count() > 0)
        arguments_.compile_flags.push_back(option->get_name());
      if (option->get_group() == kTosaGroup && option->count() > 0) arguments_.asks_tosa = true;
    }
    read_compile_lists();
    arguments_.device = tosa::parse_device(join(profiles_, ","), join(extensions_, ","), level_);
    const Path model = archive::locate(arguments_.model).file;
    std::error_code absent;
    require(!std::filesystem::equivalent(model, arguments_.html, absent),
            "{}: the page would replace the model; give --html another name", arguments_.html);
    require(!std::filesystem::equivalent(model, arguments_.output, absent),
            "{}: the output would replace the model; give -o another name", arguments_.output);
    const std::shared_ptr<void> wipes_progress(nullptr, [](void* /*nothing*/) { show_progress(""); });
    return commands_.at(verb)(arguments_);
  }

  Verb describe(const CLI::App& app) const {
    Verb verb{app.get_name(), app.get_description(), {}, {}};
    for (const CLI::Option* option : app.get_options()) {
      Parameter parameter{
          .help = option->get_description(), .group = option->get_group(), .is_required = option->get_required()};
      for (const std::string& name : option->get_snames()) parameter.flags.push_back("-" + name);
      for (const std::string& name : option->get_lnames()) parameter.flags.push_back("--" + name);
      if (option->get_items_expected() > 0) parameter.value = option->get_type_name();
      if (choices_.contains(option)) parameter.choices = choices_.at(option);
      (parameter.flags.empty() ? verb.operands : verb.options).push_back(std::move(parameter));
    }
    return verb;
  }

  Syntax syntax() const {
    Syntax verbs;
    for (const CLI::App* verb : app_.get_subcommands({})) verbs.push_back(describe(*verb));
    return verbs;
  }

  std::optional<Verb> chosen_verb() const {
    if (app_.get_subcommands().empty()) return std::nullopt;
    return describe(*app_.get_subcommands()[0]);
  }

  /// Values for shells to complete. Others may be valid too, and the code that takes them checks them.
  CLI::Option* offer(CLI::Option* option, std::vector<std::string> choices) {
    choices_[option] = std::move(choices);
    return option;
  }

  CLI::Option* allow_only(CLI::Option* option, const std::vector<std::string>& choices) {
    return offer(option->check(CLI::IsMember(choices).description(""))->type_name(join(choices, "|")), choices);
  }

  void read_compile_lists() {
    CompileOptions& compile = arguments_.compile;
    for (const std::string& shape : shapes_) {
      const auto [name, extents] = parse_shape(shape);
      compile.selection.shapes[name] = extents;
    }
    for (const std::string& dim : dims_) {
      const auto [name, bounds] = parse_dim(dim);
      compile.selection.dims[name] = bounds;
    }
    for (const std::string& binding : constants_) {
      const auto [name, value] = split_binding("--const", binding, "NAME=NUMBER, NAME=[1,2] or NAME=FILE.npy");
      compile.selection.constants[name] =
          in_context([&] { return "--const " + quote(name); }, [&] { return constant_from_text(value); });
    }
    for (const std::string& binding : states_) {
      const auto [input, output] = split_binding("--state", binding, "INPUT=OUTPUT");
      require(compile.states.emplace(input, output).second, "--state names the input {} twice; keep one", quote(input));
    }
    for (const std::string& binding : custom_ops_) {
      const auto [name, function] = split_binding("--custom-op", binding, "NAME=FUNCTION or NAME=FILE:FUNCTION");
      compile.bind_custom_op(name, function);
    }
  }

  /// A flag that may be repeated, and takes one word each time so that it cannot swallow the model.
  template <class T>
  static CLI::Option* add_list(CLI::App& verb, const std::string& flag, std::vector<T>& values, const std::string& type,
                               const std::string& help) {
    return verb.add_option(flag, values, help)->allow_extra_args(false)->type_name(type);
  }

  void add_common_options(CLI::App& verb) {
    verb.add_flag("--json", arguments_.json, "Print JSON");
    offer(
        verb.add_option(
                "--on", arguments_.on,
                "Where it runs, and so the default target: local (default), qemu, qemu:CPU or ssh://[USER@]HOST[:PORT]")
            ->type_name("PLACE"),
        {"local", "qemu"});
  }

  CLI::App& add_plain_verb(const std::string& name, Command command, const std::string& help) {
    CLI::App& verb = *app_.add_subcommand(name, help);
    verb.set_help_flag("-h,--help", "Print this help");
    commands_[&verb] = std::move(command);
    return verb;
  }

  /// One that takes a model, and the flags that say how to compile it.
  CLI::App& add_verb(const std::string& name, Command command, const std::string& help, bool takes_library) {
    CLI::App& verb = add_plain_verb(name, std::move(command), help);
    verb.add_option(
            "model", arguments_.model,
            std::string("A .tflite, .onnx or .tosa file, a GraphDef, a SavedModel's folder, a .zip or .tgz that "
                        "holds one of them, ARCHIVE/MEMBER or zoo:NAME") +
                (takes_library ? "; or a compiled .so" : ""))
        ->required()
        ->type_name("MODEL");
    add_common_options(verb);

    CompileOptions& compile = arguments_.compile;
    std::vector<std::string> passes;
    for (const OptionalPass& pass : optional_passes()) passes.emplace_back(pass.name);
    for (CLI::Option* option : {
             verb.add_option("--target", compile.target,
                             "host (default), or a CPU or board from `kiln targets`; then +feature or -feature. Commas "
                             "join several in one library")
                 ->type_name("CPU"),
             add_list(
                 verb, "--shape", shapes_, "NAME=1x224x224x3",
                 "Compile for another shape of an input; ? leaves an axis open, and NAME=batch,224,224,3 names one"),
             add_list(verb, "--dim", dims_, "NAME=N|LOW..HIGH", "Fix a run-time dimension, or bound it"),
             add_list(verb, "--const", constants_, "NAME=VALUE", "Bind an input to a number, a list or a .npy file"),
             add_list(verb, "--state", states_, "INPUT=OUTPUT",
                      "Keep an output in the library as an input's next value"),
             verb.add_option("--batch", compile.batch, "A zoo network's batch size (default 1)")->type_name("N"),
             offer(verb.add_option("--dtype", compile.dtype, "A zoo network's type: float32 (default), float16 or int8")
                       ->type_name("TYPE"),
                   {"float32", "float16", "int8"}),
             allow_only(
                 verb.add_option("--executor", compile.executor, "Force one (default: static where the model allows)"),
                 {"static", "dynamic"}),
             add_list(verb, "--inputs", compile.selection.inputs, "NAME,...", "Cut the graph: start from these tensors")
                 ->delimiter(','),
             add_list(verb, "--outputs", compile.selection.outputs, "NAME,...", "Cut the graph: stop at these tensors")
                 ->delimiter(','),
             verb.add_option("--signature", compile.selection.signature,
                             "Compile this signature, or run it from a library")
                 ->type_name("KEY"),
             add_list(verb, "--custom-op", custom_ops_, "NAME=[FILE:]FUNCTION",
                      "Compute a custom operator with your C function, from a .o, .a or .so"),
             verb.add_flag("--strict", compile.strict, "Allow no more rounding than that of sums in another order"),
             offer(verb.add_option(
                           "--precision", compile.precision,
                           "bfloat16 rounds the factors of float32 products, and float16 their sums too, where the "
                           "CPU is faster so")
                       ->type_name("TYPE"),
                   {"float32", "bfloat16", "float16"}),
             offer(
                 verb.add_option("--offload", compile.offload,
                                 "vulkan runs what it can on a GPU (add :force for small regions too, :require to fail "
                                 "without one), and acl in Arm's Compute Library")
                     ->type_name("BACKEND"),
                 {"acl", "vulkan", "vulkan:force", "vulkan:require", "vulkan:force:require"}),
             offer(verb.add_option("-O,--opt-level", compile.opt_level, "How much to optimise: 0 to 3 (default)")
                       ->type_name("LEVEL"),
                   {"0", "1", "2", "3"}),
             offer(add_list(verb, "--disable-pass", compile.disabled_passes, "PASS,...",
                            "Leave out any of " + join(passes, ", "))
                       ->delimiter(','),
                   passes),
             add_list(verb, "--records", compile.records, "FILE",
                      name == "tune" ? "Add to these tuning records (default: the model's name with .records.jsonl)"
                                     : "Follow the tuning records that `kiln tune` wrote"),
             verb.add_option("--dump-passes", compile.dump_passes,
                             "Time each pass, and write its result into this folder")
                 ->type_name("FOLDER"),
         }) {
      option->group(kCompileGroup);
    }
    verb.add_option("--workers", compile.workers, "Threads to compile on (default: one for each CPU)")->type_name("N");
    add_cache_flag(verb);
    return verb;
  }

  void add_cache_flag(CLI::App& verb) {
    verb.add_flag_callback(
        "--no-cache", [this] { arguments_.compile.use_cache = false; }, "Neither read nor write the cache");
  }

  void add_running_options(CLI::App& verb) {
    add_list(verb, "-i,--input", arguments_.inputs, "[NAME=]FILE", "A .npy or .npz file, or a picture");
    verb.add_option("--threads", arguments_.threads, "Threads to run on (default 1)")->type_name("N");
    PixelScaling& pixels = arguments_.pixels;
    for (CLI::Option* option : {
             add_list(verb, "--range", pixels.range, "LOW,HIGH",
                      "What black and white become (default: as the model says, else -1,1 for floats)"),
             add_list(verb, "--mean", pixels.mean, "M[,M,M]", "Then subtract this"),
             add_list(verb, "--std,--deviation", pixels.deviation, "S[,S,S]", "Then divide by this"),
         }) {
      option->delimiter(',')->group("Pictures");
    }
  }

  void add_device_options(CLI::App& verb) {
    std::vector<std::string> extensions = {"none", "all"};
    for (const tosa::Extension extension : tosa::all_extensions()) extensions.emplace_back(name_of(extension));
    for (CLI::Option* option : {
             offer(add_list(verb, "--tosa-profile", profiles_, "NAME,...",
                            "The device's: PRO-INT, PRO-FP or both (default)"),
                   {"PRO-INT", "PRO-FP"}),
             offer(add_list(verb, "--tosa-extensions", extensions_, "NAME,...",
                            "The device's, such as EXT-INT16; or none, or all (default)")
                       ->transform([](const std::string& list) { return list.empty() ? "none" : list; }),
                   extensions),
             offer(verb.add_option("--tosa-level", level_, "The device's: 8K (default) or none")->type_name("LEVEL"),
                   {"8K", "none"}),
         }) {
      option->group(kTosaGroup);
    }
  }

  void add_check_verb() {
    CLI::App& verb = add_verb("check", check,
                              "Say whether a model compiles and whether it is TOSA, and list all that stops it", false);
    verb.add_option("--html", arguments_.html, "Also write the report as a page that draws the graph")
        ->type_name("FILE");
    verb.add_flag("--tosa", arguments_.asks_tosa,
                  "Let the exit status say whether it is TOSA, as the next three do too")
        ->group(kTosaGroup);
    add_device_options(verb);
  }

  void add_compile_verb() {
    CLI::App& verb = add_verb("compile", compile, "Make a native library and its C header", false);
    verb.add_option("-o,--output", arguments_.output, "A .so, .a or .o (default: the model's name with .so)")
        ->type_name("FILE");
    verb.add_option("--prefix", arguments_.prefix, "How the C names start (default: the library's name)")
        ->type_name("NAME");
    allow_only(verb.add_option(
                   "--emit", arguments_.emit,
                   "Write this instead, to standard output unless -o is given. For tosa, -o names a .tosa or .mlir"),
               {"ir", "plan", "llvm", "asm", "tosa"});
    add_device_options(verb);
  }

  void add_run_verb() {
    CLI::App& verb = add_verb("run", run, "Run a model on arrays or a picture", true);
    add_running_options(verb);
    verb.add_option("-o,--output", arguments_.output, "Write the outputs to this .npz file, or the only one to a .npy")
        ->type_name("FILE");
    verb.add_option("--labels", arguments_.labels, "The classes' names: one a line, numbered or not; CSV; or JSON")
        ->type_name("FILE");
    verb.add_option("--threshold", arguments_.threshold, "The lowest score of a box to show (default 0.5)")
        ->type_name("SCORE");
    verb.add_option("--draw", arguments_.draw, "Draw a detector's boxes onto the picture, into this PNG")
        ->type_name("FILE");
    verb.add_option("--top", arguments_.top, "How many classes to show (default 5)")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("N");
  }

  void add_bench_verb() {
    CLI::App& verb = add_verb("bench", bench, "Measure start-up, latency and memory", true);
    add_running_options(verb);
    verb.add_option("models", arguments_.further_models, "Further models, for one table of all")->type_name("MODEL...");
    CLI::Option* profile = verb.add_flag("--profile", arguments_.profile, "Also time each layer");
    verb.add_flag("--csv", arguments_.csv, "Print the table as CSV")->excludes("--json")->excludes(profile);
    verb.add_option("--runs", arguments_.runs, "Run this many times")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("N");
    verb.add_option("--seconds", arguments_.seconds, "Or else run for this long (default 1)")
        ->check(CLI::Range(0.0, 86400.0).description(""))
        ->type_name("SECONDS");
  }

  void add_verify_verb() {
    CLI::App& verb = add_verb("verify", verify, "Compare compiled code with the reference, layer by layer", false);
    add_running_options(verb);
    verb.add_option("--expect", arguments_.expect, "Compare with these arrays instead of the interpreter")
        ->type_name("FILE");
    verb.add_option("--tolerance", arguments_.tolerance,
                    "For floats, as a share of the largest magnitude (default 1e-4; more with 16-bit floats)")
        ->check(CLI::Range(0.0, 1e9).description(""))
        ->type_name("SHARE");
    verb.add_option("--seed", arguments_.seed, "For the inputs that are made up")->type_name("N");
  }

  void add_tune_verb() {
    CLI::App& verb =
        add_verb("tune", tune, "Measure other algorithms and tiles, and record those that are faster", false);
    add_running_options(verb);
    verb.add_option("--budget", arguments_.budget, "For how long: 90s, 2m (default), 1h")->type_name("TIME");
  }

  void add_cache_verb() {
    CLI::App& verb = add_plain_verb("cache", cache, "Show or empty the cache of kernels and libraries");
    allow_only(verb.add_option("action", arguments_.cache_action, "Show it, or empty it")->required(),
               {"info", "clear"});
    verb.add_flag("--json", arguments_.json, "Print JSON");
  }

  void add_targets_verb() {
    CLI::App& verb = add_plain_verb("targets", targets, "Show the CPU as detected, and the known CPUs and boards");
    add_common_options(verb);
  }

  void add_serve_verb() {
    CLI::App& verb = add_plain_verb("serve", serve, "Compile kernels and models for a client that sends JSON jobs");
    verb.add_option("descriptors", arguments_.descriptors,
                    "Inherited descriptors for requests and replies (default: standard input and output)")
        ->expected(2)
        ->type_name("FD FD");
    verb.add_option("--job-timeout", arguments_.job_timeout, "Fail a job that runs for longer (default 600)")
        ->check(CLI::Range(0.001, 1e7).description(""))
        ->type_name("SECONDS");
    add_cache_flag(verb);
  }

  void add_completion_verb() {
    const auto print_script = [this](const Arguments& /*arguments*/) {
      print(completion_script(shell_, syntax()));
      return kDone;
    };
    CLI::App& verb =
        add_plain_verb("completion", print_script, "Print a script with which a shell completes this command");
    allow_only(verb.add_option("shell", shell_, "The shell that will read it")->required(), {"bash", "zsh", "fish"});
  }

  CLI::App app_{"", "kiln"};
  Arguments arguments_;
  std::vector<std::string> shapes_;
  std::vector<std::string> dims_;
  std::vector<std::string> constants_;
  std::vector<std::string> states_;
  std::vector<std::string> custom_ops_;
  std::vector<std::string> profiles_;
  std::vector<std::string> extensions_;
  std::string level_;
  std::string shell_;
  std::map<const CLI::Option*, std::vector<std::string>> choices_;
  std::map<const CLI::App*, Command> commands_;
};

}  // namespace
}  // namespace kiln::cli

int kiln_main(int argc, char** argv) {
  const kiln::CleanUpOnSignals cleaner;
#ifdef __GLIBC__
  // Each pass frees a whole graph of small blocks. Merging them later, when they have left the cache, takes a fifth of
  // a large graph's time.
  mallopt(M_MXFAST, 0);  // NOLINT(concurrency-mt-unsafe): no thread has started.
#endif
  try {
    return kiln::cli::CommandLine().main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "kiln: out of memory; check the model's shapes, or use a machine with more\n";
  } catch (const std::exception& error) {
    std::cerr << "kiln: " << error.what() << '\n';
  }
  return kiln::cli::kBadInput;
}
