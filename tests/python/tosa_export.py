"""Judges an exported TOSA graph by running it in Arm's reference model."""

import tempfile
from pathlib import Path

import numpy as np

import tensorkiln as tk
from tosa_tools import run_reference

# Beside next to nothing, the reference model's rounding noise would count as a large share.
SMALLEST_MAGNITUDE = 0.01


def export(model, **options):
    """The .tosa file, and what the report says of it."""
    with tempfile.TemporaryDirectory() as folder:
        verdict = tk.export_tosa(model, Path(folder, "model.tosa"), **options)
        return Path(folder, "model.tosa").read_bytes(), verdict


def like(got, expected):
    """The reference model's integers are signed, and at most 32 bits wide."""
    if got.dtype.kind == "i" and expected.dtype.kind in "iu":
        return got.view(expected.dtype) if got.itemsize == expected.itemsize else got.astype(expected.dtype)
    return got


def assert_within(got, expected, tolerance, steps):
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        ours = like(ours, theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), index
        if theirs.dtype.kind == "f":
            bound = tolerance * np.abs(theirs[np.isfinite(theirs)]).max(initial=SMALLEST_MAGNITUDE)
        else:
            ours, theirs, bound = ours.astype(np.int64), theirs.astype(np.int64), steps
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, err_msg=f"output {index}")


def assert_exports_alike(model, feeds, expected, tolerance=1e-4, **options):
    """Integers must be equal, or within one step if the report names an inexact operator. Returns the verdict."""
    content, verdict = export(model, **options)
    assert_within(run_reference(content, feeds), expected, tolerance, steps=1 if verdict["inexact"] else 0)
    return verdict
