"""A slice of random_models.py's sweep, and proof that the sweep notices a wrong answer."""

import dataclasses

import numpy as np
import pytest

from differential.draft import Rounding, UnfitError
from differential.machines import ROTATION
from differential.onnx_draft import OnnxDraft
from differential.sweep import Job, Tally, jobs_for, report, sweep
from differential.trial import DRAFTS, GRAPHS_PER_MODEL, Trial
from harness import FULL, kiln


def test_random_graphs_agree(tmp_path):
    jobs = list(jobs_for(range(140)) if FULL else jobs_for(range(15), ["onnx", "tflite"] * 3 + ["tensorflow"]))
    total = Tally()
    for tally in sweep(jobs, tmp_path):
        total.add(tally)
    assert not total.findings, "\n".join(total.findings)
    assert total.agreed.total() == GRAPHS_PER_MODEL * len(jobs)
    assert {name for name, _ in total.agreed} == set(DRAFTS)


@pytest.mark.skipif(not FULL, reason="only in the full run")
@pytest.mark.parametrize("format_name", DRAFTS)
def test_every_step_is_taken(format_name):
    """A node that the framework rejects is dropped in silence, so a broken step would otherwise go unnoticed."""
    waiting = {step.__name__ for step in Trial(format_name, 0).draft.steps}
    for seed in range(300):
        if not waiting:
            break
        waiting -= set(Trial(format_name, seed).draft.steps_taken)
    assert not waiting


def test_ill_conditioned_nodes_are_taken_back():
    g = OnnxDraft(np.random.default_rng(0))
    x = g.value([np.linspace(1, 2, 9, dtype=np.float32)] * g.run_count)
    tripled = g.op("Mul", x, np.float32(3), rounding=Rounding.ELEMENT)
    g.op("Floor", x)
    with pytest.raises(UnfitError):
        g.op("Floor", tripled)
    shifted = g.op("Add", x, np.float32(5000), rounding=Rounding.ELEMENT)
    with pytest.raises(UnfitError):
        g.op("Sub", shifted, np.float32(5000), rounding=Rounding.ELEMENT)


def test_a_wrong_answer_is_shrunk_to_its_node_and_kept(tmp_path):
    trial, machine = Trial("onnx", 0), next(machine for machine in ROTATION if machine.is_native)
    g = trial.draft = OnnxDraft(np.random.default_rng(0))
    wrong = g.op("Abs", g.op("Neg", g.input("float32", [3, 5])))
    g.graphs = [[g.op("Sqrt", wrong, rounding=Rounding.ELEMENT)]]
    assert trial.fault(g.model(), machine, tmp_path) is None

    g.nodes[1] = dataclasses.replace(g.nodes[1], op="Relu")
    fault = trial.fault(g.model(), machine, tmp_path)
    assert "differs from the framework's" in fault
    text = report(Job("onnx", 0, (machine.target,)), trial, fault, tmp_path, tmp_path / "kept")
    assert f"{wrong.name} differs" in text
    assert "Sqrt" not in text
    assert f"--format onnx --target {machine.target} --first-seed 0" in text
    (kept,) = (tmp_path / "kept").iterdir()
    kiln("verify", "model.onnx", "--input", "inputs.npz", "--expect", "expected.npz", cwd=kept, status=1)
