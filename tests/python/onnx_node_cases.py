"""ONNX's own node tests, run through tensorkiln.onnx_backend.

As a script, it runs those whose names match a regular expression, by default all. It prints what does not pass, with
`--all` also the refusals that onnx_refusals.txt expects, and then the counts.
"""

import contextlib
import os
import pickle
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import tensorkiln as tk
from tensorkiln import onnx_backend
from tosa_tools import HOME

# Strings, images, training, randomness, ai.onnx.ml, and types narrower than 8 bits or float8.
OUTSIDE_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
OUTSIDE_OPERATORS = re.compile("ImageDecoder|Bernoulli|Multinomial|Random.*")
OUTSIDE_TYPES = re.compile(r"STRING|U?INT[24]|FLOAT[468]E.*")


# The expected values of these carry more rounding of their own than their tolerance allows: that of a float32 FFT
# where the answer is 0, and of a softmax in float16 steps. They count as not passed, and must hold to these bounds.
NEAR_MISSES = {"dft_inverse": 1e-6, "dft_inverse_opset19": 1e-6, "attention_4d_causal_fp16_expanded": 2**-11}


def generate_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def load_cases():
    """Making them takes ten seconds, so they are kept with the other caches."""
    cache = HOME / f"onnx-{onnx.__version__}-numpy-{np.__version__}-node-tests.pickle"
    if cache.exists():
        return pickle.loads(cache.read_bytes())
    cases = generate_cases()
    with contextlib.suppress(OSError):
        partial = cache.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(cases))
        partial.replace(cache)
    return cases


def read_refusals():
    """From each pattern to its reason."""
    reasons, reason = {}, None
    for line in Path(__file__).with_name("onnx_refusals.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons |= dict.fromkeys(line.split(), reason)
        elif not line.startswith("#"):
            reason = line
    return reasons


CASES = {case.name.removeprefix("test_"): case for case in load_cases()}
REFUSALS = read_refusals()


def expected_refusal(name):
    return next((reason for pattern, reason in REFUSALS.items() if re.fullmatch(pattern, name)), None)


def is_in_scope(name):
    graph = CASES[name].model.graph
    types = [onnx.TensorProto.DataType.Name(info.type.tensor_type.elem_type) for info in (*graph.input, *graph.output)]
    return not (
        name.startswith("training_")
        or any(node.domain in OUTSIDE_DOMAINS or OUTSIDE_OPERATORS.fullmatch(node.op_type) for node in graph.node)
        or any(map(OUTSIDE_TYPES.fullmatch, types))
    )


def as_value(item):
    return onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item


def assert_similar(got, expected, rtol, atol):
    """As ONNX's runner judges, but integers must be equal, and sequences equally long."""
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert len(got) == len(expected)
        for ours, theirs in zip(got, expected, strict=True):
            assert_similar(ours, as_value(theirs), rtol, atol)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (
            f"got {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
        )
        if got.dtype.name == "bfloat16":
            np.testing.assert_allclose(got.astype(np.float32), expected.astype(np.float32), max(rtol, 2**-6), atol)
        elif got.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol, atol)
        else:
            np.testing.assert_array_equal(got, expected)


def run_case(name, atol=0):
    case = CASES[name]
    prepared = onnx_backend.prepare(case.model)
    for inputs, expected in case.data_sets:
        assert_similar(prepared.run([as_value(item) for item in inputs]), list(expected), case.rtol, atol or case.atol)


def report(pattern, shows_expected):
    names = [name for name in CASES if re.search(pattern, name)]
    passed = set()
    for name in names:
        try:
            run_case(name)
            passed.add(name)
            verdict = "passes, but is listed as refused" if expected_refusal(name) else ""
        except tk.Error as error:
            verdict = f"refused: {error}" if shows_expected or not expected_refusal(name) else ""
        except Exception as error:
            verdict = f"WRONG: {type(error).__name__}: {error}"
        if verdict:
            verdict = re.sub(r"<ModelProto.*?>: ", "", " ".join(verdict.split()))
            print(f"{name}{'' if is_in_scope(name) else ' (out of scope)'}: {verdict[:300]}", flush=True)
    in_scope = set(filter(is_in_scope, names))
    print(f"passed {len(passed & in_scope)} of {len(in_scope)} in scope, and {len(passed)} of all {len(names)}")


if __name__ == "__main__":
    report(next((word for word in sys.argv[1:] if word != "--all"), ""), "--all" in sys.argv)
