"""The validator's verdicts against mlir-opt's on exported models, and against those of Arm's test generator."""

import re
import subprocess

import numpy as np
import pytest

import tensorkiln as tk
import tosa_tools
from harness import FULL, assert_close, run
from tflite_builder import SAME, Activation, ModelBuilder, add_subgraph, options, small_network


def quantized_network(dtype):
    m = ModelBuilder()
    zero = {"int8": -3, "uint8": 120, "int16": 0}[dtype]
    step = 2.0**-12 if dtype == "int16" else 2.0**-4

    def result(name, inputs, table, shape):
        return m.quantize(m.op(name, inputs, table, dtype=dtype, shape=shape), 3 * step, zero)

    x = m.quantize(m.input(m.integers(dtype, 1, 6, 6, 2)), step, zero)
    unsigned = dtype == "uint8"
    weights = m.quantize(m.constant(m.integers(dtype if unsigned else "int8", 4, 3, 3, 2)), 0.001, 130 * unsigned)
    bias = m.quantize(m.constant(np.arange(4, dtype="int64" if dtype == "int16" else "int32")), step * 0.001)
    window = {"padding": SAME, "strideH": 2, "strideW": 2}
    table = options("Conv2D", fusedActivationFunction=Activation.RELU6, **window)
    conv = result("CONV_2D", [x, weights, bias], table, (1, 3, 3, 4))
    total = result("ADD", [conv, conv], options("Add", potScaleInt16=False), (1, 3, 3, 4))
    result("MAX_POOL_2D", [total], options("Pool2D", filterHeight=2, filterWidth=2, **window), (1, 2, 2, 4))
    return m


def loop():
    """Squares a vector while its sum is large."""
    m = ModelBuilder()
    (test, test_number), (body, body_number) = add_subgraph(m), add_subgraph(m)
    total = test.op("SUM", [test.input(m.floats(3)), [0]], options("Reducer"))
    test.graph.outputs = [test.op("GREATER", [total, np.float32(0.1)], dtype="bool")]
    body.graph.outputs = [body.op("SQUARE", [body.input(m.floats(3))], shape=(3,))]
    table = options("While", condSubgraphIndex=test_number, bodySubgraphIndex=body_number)
    m.op("WHILE", [m.input(m.floats(3, low=0.2, high=0.9))], table, shape=(3,))
    return m


def recurrent():
    m = ModelBuilder()
    state = m.tensor((1, 4), name="</script><b>")
    m.graph.tensors[state].isVariable = True
    inputs = [m.input(m.floats(1, 3)), m.floats(4, 3), m.floats(4, 4), m.floats(4), state]
    m.op("RNN", inputs, options("RNN", fusedActivationFunction=Activation.TANH), shape=(1, 4))
    return m


def quantizing():
    m = ModelBuilder()
    m.quantize(m.op("QUANTIZE", [m.input(m.floats(5))], dtype="uint8", shape=(5,)), 2.0**-7, 128)
    return m


def padding():
    """mlir-opt takes a PAD of at most three axes."""
    m = ModelBuilder()
    outputs = []
    for shape, amounts in [
        ((1, 3, 4, 2), [[0, 0], [1, 2], [2, 0], [0, 0]]),
        ((2, 3, 4, 2), [[0, 0], [0, 0], [0, 0], [0, 3]]),
        ((2, 3, 4, 2), [[0, 0], [1, 0], [0, 1], [2, 2]]),
        ((1, 2, 1, 3, 2), [[1, 0], [0, 2], [1, 1], [0, 0], [3, 1]]),
    ]:
        outputs.append(m.op("PADV2", [m.input(m.floats(*shape)), amounts, np.float32([7])]))
    m.graph.outputs = outputs
    return m


def wide_pool():
    m = ModelBuilder()
    table = options("Pool2D", padding=SAME, filterHeight=1, filterWidth=9000, strideH=1, strideW=9000)
    m.op("MAX_POOL_2D", [m.input(m.floats(1, 1, 18000, 1))], table, shape=(1, 1, 2, 1))
    return m


MODELS = {
    "float": (small_network, "PRO-FP 8K"),
    "int8": (lambda: quantized_network("int8"), "PRO-INT EXT-DOUBLEROUND 8K"),
    "uint8": (lambda: quantized_network("uint8"), "PRO-INT EXT-DOUBLEROUND 8K"),
    "int16": (lambda: quantized_network("int16"), "PRO-INT EXT-INT16 EXT-DOUBLEROUND 8K"),
    "loop": (loop, "PRO-FP EXT-CONTROLFLOW 8K"),
    "variable": (recurrent, "PRO-FP EXT-VARIABLE 8K"),
    "padding": (padding, "PRO-FP 8K"),
    "both profiles": (quantizing, "PRO-INT PRO-FP 8K"),
    "no level": (wide_pool, "PRO-FP none"),
}


def mlir_accepts(path, profiles, extensions, level):
    target = f"specification_version=1.0 level={level.lower()} profiles={','.join(profiles)}"
    target += f" extensions={','.join(extensions)}" if extensions else ""
    target = target.replace("PRO-", "pro_").replace("EXT-", "").lower()
    command = ["mlir-opt-22", path, f"--tosa-attach-target={target}", "--tosa-validate=strict-op-spec-alignment"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 or re.search(r"'tosa\.\w+' op (illegal|failed|requires)", result.stderr), (
        result.stderr
    )
    return result.returncode == 0


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_needs_what_we_say_and_no_less(kind, tmp_path):
    make, expected = MODELS[kind]
    content, path = make().build(), tmp_path / "m.mlir"
    needs = tk.export_tosa(content, path, tosa_level="none")
    profiles, extensions, level = needs["profiles"], needs["extensions"], needs["level"]
    assert " ".join([*profiles, *extensions, level]) == expected

    def verdicts(profiles, extensions, level):
        ours = tk.check(content, tosa_profile=profiles, tosa_extensions=extensions or "none", tosa_level=level)
        return ours["tosa"]["compatible"], mlir_accepts(path, profiles, extensions, level)

    assert verdicts(profiles, extensions, level) == (True, True)
    for profile in profiles:
        assert verdicts(list({"PRO-INT", "PRO-FP"} - {profile}), extensions, level) == (False, False)
    for extension in extensions:
        assert verdicts(profiles, [other for other in extensions if other != extension], level) == (False, False)
    if level == "none":
        assert verdicts(profiles, extensions, "8K") == (False, False)


@tosa_tools.needs_tosa_tools
@pytest.mark.parametrize("kind", ["float", "uint8", "int16", "loop", "variable", "padding"])
def test_arms_tools_serialise_and_run_the_text(kind, tmp_path):
    m = MODELS[kind][0]()
    content = m.build()
    tk.export_tosa(content, tmp_path / "m.mlir")
    command = [tosa_tools.BIN / "tosa-translate", "--serialize", "m.mlir", "-o", "m.tosa"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = run(content, m.feeds)
    got = tosa_tools.run_reference(tmp_path / "m.tosa", m.feeds)
    assert_close([array.view(wanted.dtype) for array, wanted in zip(got, expected, strict=True)], expected)


QUICK_OPERATORS = "add clamp max_pool2d pad rescale slice transpose"
OTHER_OPERATORS = (
    "abs argmax arithmetic_right_shift avg_pool2d bitwise_and bitwise_not bitwise_or bitwise_xor cast ceil clz concat "
    "cond_if conv2d conv3d cos depthwise_conv2d equal erf exp fft2d floor gather greater greater_equal intdiv log "
    "logical_and logical_left_shift logical_not logical_or logical_right_shift logical_xor matmul maximum minimum mul "
    "negate pow reciprocal reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum reshape resize "
    "reverse rfft2d rsqrt scatter select sigmoid sin sub table tanh tile transpose_conv2d while_loop"
)
GENERATED = [QUICK_OPERATORS, *(OTHER_OPERATORS.split() if FULL else [])]

# The generator makes types of later versions unless it is told otherwise, and these two even then.
LATER_TYPES = re.compile(r"^(gather|scatter)_.*_b_")
TYPES = ["--target-dtype", "bool", "int8", "int16", "int32", "fp32", *(["int48", "fp16", "bf16"] if FULL else [])]
EXTENSIONS = "bf16 controlflow doubleround dynamic fft inexactround int16 int4"
VERSION_1_0 = [*TYPES, "--extension", *(f"tosa-ext-{name}" for name in EXTENSIONS.split())]


def generated_verdicts(operators, *options):
    """By test: nothing if it is TOSA, else why not."""
    verdicts = {}
    for name, (content, _) in tosa_tools.generate_tests(operators.split(), 1, *options, *VERSION_1_0).items():
        try:
            verdict = tk.check(content)["tosa"]
            verdicts[name] = None if verdict["compatible"] else verdict["problems"]
        except tk.Error as error:
            verdicts[name] = str(error)
    assert verdicts
    return verdicts


@tosa_tools.needs_tosa_tools
@pytest.mark.parametrize("operators", GENERATED)
def test_the_generators_error_cases_are_refused(operators):
    """Each breaks one ERROR_IF, for which the reference model must refuse it."""
    verdicts = generated_verdicts(operators, "--test-type", "negative")
    assert [name for name, reason in verdicts.items() if not reason] == []


@tosa_tools.needs_tosa_tools
@pytest.mark.parametrize("operators", GENERATED if FULL else ["add pad rescale transpose"])
def test_the_generators_valid_cases_are_accepted(operators):
    sizes = [
        "--tensor-dim-range",
        "2,9",
        "--max-resize-output-dim",
        40,
        "--no-special-tests",
    ]
    # At those sizes the generator makes no transforms.
    verdicts = generated_verdicts(operators, *([] if "fft" in operators else sizes))
    assert {
        name: reason for name, reason in verdicts.items() if reason is not None and not LATER_TYPES.match(name)
    } == {}
