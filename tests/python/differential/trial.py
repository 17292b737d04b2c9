"""One seed: its model, compiled for an instruction set and compared with the framework and the interpreter."""

import importlib
import json
import subprocess

import numpy as np

import tensorkiln as tk
from differential.machines import RunError
from harness import KILN

# Each library pays for its runtime and its link, which is shared out by putting several graphs in a model.
GRAPHS_PER_MODEL = 4

# Imported on demand, since TensorFlow takes seconds to load.
DRAFTS = {"onnx": "OnnxDraft", "tflite": "TfliteDraft", "tensorflow": "TensorflowDraft"}

PASSES = """fold_constants simplify remove_dead_code reuse_memory sink_transposes fold_scales fold_pads fold_tables
linearize_sums store_in_readers_form fuse assemble_in_place overwrite_inputs""".split()


class Trial:
    def __init__(self, format_name, seed):
        module = importlib.import_module(f"differential.{format_name}_draft")
        self.draft = g = getattr(module, DRAFTS[format_name])(np.random.default_rng(seed))
        for _ in range(GRAPHS_PER_MODEL):
            g.grow_graph()
        self.threads = g.choice([2, 3, 4, 7])
        self.options = {
            "opt_level": g.weighted({3: 16, 2: 2, 1: 1, 0: 1}),
            "disabled_passes": [g.choice(PASSES)] if g.chance(0.15) else [],
            "executor": "dynamic" if g.chance(0.1) else None,
        }

    def fault(self, model, machine, folder):
        """What goes wrong with a model of this draft, if anything. Leaves the model and its inputs in the folder."""
        path = folder / f"model{model.suffix}"
        path.write_bytes(model.content)
        series = [[x.arrays[run] for x in model.inputs] for run in range(self.draft.run_count)]
        np.savez(folder / "inputs.npz", **{x.name: x.arrays[0] for x in model.inputs})
        try:
            library = tk.compile(path, target=machine.target, workers=1, **self.options, **model.options)
            library.save(folder / "library.so")
            results = machine.run(folder / "library.so", series, library.outputs, self.threads, folder)
        except (tk.Error, RunError) as error:
            return f"it fails: {error}"
        for run, arrays in enumerate(results):
            for output, ours in zip(model.outputs, arrays, strict=True):
                if difference := difference_between(ours, output.arrays[run], output.bound):
                    return f"{output.name} differs from the framework's in run {run}: {difference}"
        command = [KILN, "verify", path.name, *self.flags(model, machine), "--json"]
        verdict = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
        if verdict.returncode == 1:
            return f"it differs from the interpreter: {json.loads(verdict.stdout)['first_difference']}"
        return f"`kiln verify` ends with {verdict.returncode}: {verdict.stderr}" if verdict.returncode else None

    def flags(self, model, machine):
        """Has `kiln verify` compile the same library, which it then finds in the cache."""
        flags = ["--target", machine.target, f"-O{self.options['opt_level']}", "--workers", "1"]
        flags += ["--input", "inputs.npz"] * bool(model.inputs) + ["--on", "qemu"] * (not machine.is_native)
        flags += [f"--disable-pass={name}" for name in self.options["disabled_passes"]]
        flags += [f"--executor={self.options['executor']}"] * bool(self.options["executor"])
        flags += [f"--state={name}={source}" for name, source in model.options["states"].items()]
        flags += [f"--outputs={name}" for name in model.options.get("outputs", [])]
        flags += [f"--dim={name}={low}..{high}" for name, (low, high) in model.options.get("dims", {}).items()]
        for name, shape in model.options.get("shapes", {}).items():
            flags.append(f"--shape={name}=" + ",".join(str(extent or "?") for extent in shape))
        return flags

    def first_failing(self, candidates, machine, folder):
        """Of the models that have these lists of outputs, the first that goes wrong, and its fault."""
        for model in map(self.draft.model, candidates):
            if fault := self.fault(model, machine, folder):
                return model, fault
        return None

    def shrunk(self, machine, folder):
        """The smallest part that still goes wrong: one graph, and if possible only as far as one of its nodes."""
        graph = self.first_failing(self.draft.graphs, machine, folder)
        endings = [node.results for node in graph[0].nodes] + [graph[0].outputs] if graph else []
        return self.first_failing([*endings, None], machine, folder)


def difference_between(ours, theirs, bound):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"it is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
    if theirs.dtype.kind == "f":
        wrong = ~(np.abs(np.subtract(ours, theirs, dtype=float)) <= bound * np.abs(theirs, dtype=float).max(initial=0))
    else:
        wrong = ours != theirs
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return f"{wrong.sum()} of {wrong.size} elements, first {ours[first]} for {theirs[first]} at {first}"
