"""Runs one script against a framework and against the adapter that stands in for it."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tensorkiln as tk


class Raised:
    """What a script saw when a call failed: the nearest class that the script could name."""

    def __init__(self, call, *arguments, **keywords):
        with pytest.raises(Exception) as caught:  # noqa: PT011
            call(*arguments, **keywords)
        self.error = caught.value
        common = [kind for kind in (ValueError, RuntimeError, TypeError) if isinstance(self.error, kind)]
        self.kind = (common[0] if common else type(self.error)).__name__


def assert_same(ours, theirs, where="result"):
    """Down to the types of numbers and the order of keys."""
    assert type(ours) is type(theirs), where
    if isinstance(theirs, Raised):
        assert ours.kind == theirs.kind, f"{where}: {ours.error!r}, not {theirs.error!r}"
        assert isinstance(ours.error, tk.Error), where
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if theirs.dtype.kind in "fc":
            np.testing.assert_allclose(ours, theirs, 0, 1e-4 * np.abs(theirs).max(initial=0), err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, where)
    else:
        assert ours == theirs, where


def assert_second_start_compiles_nothing(script, folder):
    """The script leaves its interpreter or session in `model`. It must not have imported any framework."""
    script += """
import json, sys
assert not {"ai_edge_litert", "tensorflow", "onnx", "onnxruntime"} & sys.modules.keys()
print(json.dumps([library.report for library in model.libraries]))
"""
    first, second = (json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=folder)) for _ in range(2))
    assert first[0]["kernels_generated"] > 0
    assert not any(report["cached"] for report in first)
    assert [(report["cached"], report["kernels_generated"]) for report in second] == [(True, 0)] * len(first)
