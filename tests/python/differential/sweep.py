"""Many trials, in a process of their own so that a crash or a hang is one more finding."""

import multiprocessing
import os
import shlex
import shutil
import signal
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from differential.draft import Value
from differential.machines import MACHINES, ROTATION
from differential.trial import GRAPHS_PER_MODEL, Trial

# Its length shares no factor with a rotation of machines, so each format meets each machine.
FORMAT_ROTATION = ["onnx", "tflite"] * 10 + ["onnx", "tensorflow", "tensorflow"]
PATIENCE_IN_SECONDS = 600
MODEL_FILES = "model.*"


@dataclass(frozen=True)
class Job:
    format_name: str
    seed: int
    targets: tuple

    def finding(self, text):
        targets = ",".join(self.targets)
        return (
            f"{self.format_name} seed {self.seed} on {targets}: {text.rstrip()}\n"
            f"  Again: ./dev python tests/python/random_models.py --format {self.format_name} --target {targets} "
            f"--first-seed {self.seed} --count 1\n"
        )


@dataclass
class Tally:
    agreed: Counter = field(default_factory=Counter)  # Graphs, by format and target.
    nodes: int = 0
    findings: list = field(default_factory=list)

    def add(self, other):
        self.agreed += other.agreed
        self.nodes += other.nodes
        self.findings += other.findings


def jobs_for(seeds, formats=FORMAT_ROTATION, targets=None):
    """Without `targets`, the machines take turns."""
    for seed in seeds:
        yield Job(formats[seed % len(formats)], seed, tuple(targets or [ROTATION[seed % len(ROTATION)].target]))


def describe(operand):
    if isinstance(operand, Value):
        name = "constant" if operand.is_constant else operand.name
        return f"{name}: {operand.dtype}{operand.shape}"
    return str(np.asarray(operand).tolist()) if np.size(operand) <= 12 else f"constant{list(np.shape(operand))}"


def attributes_of(node):
    if table := node.attributes.get("options"):
        return vars(table)
    return {
        key: [x.op_type for x in value.node] if hasattr(value, "node") else value
        for key, value in node.attributes.items()
    }


def listing(model):
    return "".join(
        f"    {', '.join(map(describe, node.results))} = {node.op}({', '.join(map(describe, node.operands))})"
        f" {attributes_of(node) or ''}\n"
        for node in model.nodes
    )


def keep(job, folder, keep_in):
    kept = keep_in / "-".join([job.format_name, str(job.seed), job.targets[0]])
    kept.mkdir(parents=True, exist_ok=True)
    for path in [*folder.glob(MODEL_FILES), folder / "inputs.npz"]:
        shutil.copy(path, kept)
    return kept


def report(job, trial, fault, folder, keep_in):
    """Shrinks a failure on the job's one target, keeps its files, and says how to see it again."""
    model, machine = trial.draft.model(), MACHINES[job.targets[0]]
    model, fault = trial.shrunk(machine, folder) or (model, f"only the first time, {fault}")
    kept = keep(job, folder, keep_in)
    np.savez(kept / "expected.npz", **{x.name: x.arrays[0] for x in model.outputs})
    command = ["kiln", "verify", f"model{model.suffix}", *trial.flags(model, machine), "--expect", "expected.npz"]
    return job.finding(f"{fault}\n{listing(model)}  In {kept}: {shlex.join(command)}")


def run_job(job, folder, keep_in):
    signal.alarm(PATIENCE_IN_SECONDS)
    for stale in folder.glob(MODEL_FILES):
        stale.unlink()
    trial = Trial(job.format_name, job.seed)
    model = trial.draft.model()
    tally = Tally(nodes=len(model.nodes))
    for machine in map(MACHINES.get, job.targets):
        if fault := trial.fault(model, machine, folder):
            tally.findings.append(report(replace(job, targets=(machine.target,)), trial, fault, folder, keep_in))
        else:
            tally.agreed[job.format_name, machine.target] += GRAPHS_PER_MODEL
    signal.alarm(0)
    return tally


def start_worker(folder):
    os.environ |= {"KILN_CACHE_DIR": str(folder / "cache"), "KILN_CACHE_SIZE": "200M"}
    # On some CPUs TensorFlow would use oneDNN, whose convolutions give empty batches the wrong shape.
    os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_NUM_INTRAOP_THREADS": "1"}


def outcome(job, worker, folder, keep_in):
    """Raises BrokenProcessPool if the worker dies."""
    try:
        return worker.submit(run_job, job, folder, keep_in).result()
    except BrokenProcessPool:
        raise
    except Exception:
        return Tally(findings=[job.finding(traceback.format_exc())])


def sweep(jobs, keep_in):
    """Yields a tally for each job."""
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), iter(jobs)
        while True:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_worker, [folder]) as worker:
                try:
                    for job in jobs:
                        yield outcome(job, worker, folder, keep_in)
                    return
                except BrokenProcessPool:
                    where = keep(job, folder, keep_in) if any(folder.glob(MODEL_FILES)) else None
                    what = (
                        f"it crashes or hangs; the model is in {where}" if where else "the framework crashes or hangs"
                    )
                    yield Tally(findings=[job.finding(what)])
