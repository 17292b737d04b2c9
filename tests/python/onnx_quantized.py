"""What the tests of quantised ONNX models share."""

import os

import numpy as np

# Each multiplies integers with other instructions.
INTEGER_TARGETS = ["host", "x86-64-v3", "x86-64"] if os.uname().machine == "x86_64" else ["host"]

random = np.random.default_rng(0)


def reals(shape):
    return random.standard_normal(shape).astype(np.float32)


def scales(shape):
    return random.uniform(0.005, 0.02, shape).astype(np.float32)


def integers(dtype, shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_within_one_step(got, expected):
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), index
        assert np.abs(ours.astype(int) - theirs).max() <= 1, index
