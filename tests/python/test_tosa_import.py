"""A .tosa file as a model: what Arm's test generator leaves out, the converter's graphs, and damaged files."""

import json
import re
import subprocess

import numpy as np
import pytest

import tensorkiln as tk
import tosa_tools
from harness import FULL, ROOT, assert_close, kiln, litert, run
from tflite_builder import SAME, ModelBuilder, options, small_network
from tosa_builder import Block

pytestmark = tosa_tools.needs_tosa_tools

RANDOM = np.random.default_rng(0)
X = np.float32([[1, -2, 3], [-4, 5, -6]])


def integers(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_matches_reference(block, *regions):
    content = block.build(*regions)
    assert_close(run(content, block.feeds), tosa_tools.run_reference(content, block.feeds))


def chain():
    """x, then 'size' = abs(x), 'grown' = exp(size) and 'sum' = grown + y."""
    g = Block()
    x, y = g.input(X, "x"), g.input(2 * X, "y")
    return g.giving(g.op("ADD", [g.op("EXP", [g.op("ABS", [x], name="size")], name="grown"), y], name="sum"))


def rescale(g, x, multipliers, shifts, dtype, zero_points=(0, 0), **attributes):
    """An operand that is a name already stays one."""
    types = [np.int32 if attributes.setdefault("scale32", True) else np.int16, np.int8, g.types[x][1], dtype]
    operands = [
        value if isinstance(value, str) else np.atleast_1d(value).astype(kind)
        for value, kind in zip([multipliers, shifts, *zero_points], types, strict=True)
    ]
    return g.op("RESCALE", [x, *operands], dtype=dtype, **{"rounding_mode": "SINGLE_ROUND", **attributes})


def test_every_verb_takes_the_file(tmp_path):
    g = chain()
    (tmp_path / "model.bin").write_bytes(g.build())
    np.savez(tmp_path / "feeds.npz", x=X, y=2 * X)
    assert json.loads(kiln("inspect", "model.bin", "--json", cwd=tmp_path))["format"] == "tosa"
    report = json.loads(kiln("check", "model.bin", "--json", "--tosa", cwd=tmp_path))
    assert report["compiles"]
    assert len(report["operators"]) == 3
    kiln("verify", "model.bin", "--input", "feeds.npz", cwd=tmp_path)
    kiln("run", "model.bin", "--input", "feeds.npz", "-o", "out.npz", cwd=tmp_path)
    assert_close([np.load(tmp_path / "out.npz")["sum"]], [np.exp(abs(X)) + 2 * X])


def test_operators_may_come_in_any_order():
    g = chain()
    g.json["operators"].reverse()
    assert_close(run(g.build(), g.feeds), [np.exp(abs(X)) + 2 * X])


def test_inputs_and_outputs_cut_the_graph():
    content = chain().build()
    assert_close(run(content, [X], inputs=["size"], outputs=["grown", "size"]), [np.exp(X), X])
    with pytest.raises(tk.Error, match="the outputs also depend on 'y'; add it to --inputs"):
        tk.compile(content, inputs=["size"])
    with pytest.raises(tk.Error, match=r"there is no tensor 'groan'.*'grown'"):
        tk.compile(content, outputs=["groan"])
    with pytest.raises(tk.Error, match=r"the input 'x' is \[2, 3\] and cannot be \[4, 3\]"):
        tk.compile(content, shapes={"x": (4, 3)})


def test_rescale_rounds_ties_as_specified():
    """Small factors of few bits put many products on or beside a tie. Each case has constant and fed factors."""
    g = Block()
    x = g.input(np.arange(-2048, 2048, dtype=np.int32).reshape(-1, 1).repeat(4, 1))
    outputs = []
    for mode, scale32 in [("SINGLE_ROUND", True), ("DOUBLE_ROUND", True), ("SINGLE_ROUND", False)]:
        multipliers = np.int32([1 << 30, 3 << 29, (1 << 31) - 1, 1234567891])
        shifts = np.int8([32, 34, 31, 28])
        if not scale32:
            multipliers, shifts = (multipliers >> 16).astype(np.int16), shifts - 16
        attributes = {"rounding_mode": mode, "scale32": scale32, "per_channel": True}
        outputs.append(rescale(g, x, multipliers, shifts, "int16", **attributes))
        fed = g.input(multipliers), g.input(shifts)
        outputs.append(rescale(g, x, *fed, "int8", (0, g.input(np.int8([-9]))), **attributes))
    assert_matches_reference(g.giving(*outputs))


def test_a_clamp_after_a_rescale_and_beside_it():
    g = Block()
    scaled = rescale(g, g.input(integers(np.int16, 200)), 1 << 30, 37, "int8", (0, -20))
    clamps = [
        g.op("CLAMP", [scaled], min_val=[low % 256], max_val=[high % 256], nan_mode="PROPAGATE")
        for low, high in [(-20, 127), (-128, -90)]
    ]
    assert_matches_reference(g.giving(scaled, *clamps))


def test_ports_that_only_rescale_touches_are_unsigned():
    g = Block()
    pixels, samples = integers(np.uint8, 50), integers(np.uint16, 50)
    signed = rescale(g, g.input(pixels), 1 << 30, 30, "int8", (128, 0), input_unsigned=True)
    back = rescale(g, signed, 1 << 30, 30, "int8", (0, 128), output_unsigned=True)
    wide = rescale(g, g.input(samples), 1 << 30, 30, "int16", (32768, 0), input_unsigned=True)
    expected = [(pixels ^ 128).view(np.int8), pixels, (samples ^ 32768).view(np.int16)]
    assert_close(run(g.giving(signed, back, wide).build(), g.feeds), expected)


def test_operands_that_are_usually_constants_may_be_fed():
    g = Block()
    x = g.input(integers(np.int8, 1, 5, 5, 3))
    first, second = g.input(np.int8([7])), g.input(np.int8([-100]))
    window = {"pad": [1, 1, 1, 1], "stride": [1, 1], "acc_type": "INT32"}
    convolved = [x, integers(np.int8, 3, 3, 3, 3), np.int32([5]), first, second]
    wide = g.input(integers(np.int32, 20) >> 8)
    assert_matches_reference(
        g.giving(
            g.op("CONV2D", convolved, dtype="int32", dilation=[1, 1], **window),
            g.op("AVG_POOL2D", [x, first, second], kernel=[3, 3], **window),
            g.op("NEGATE", [x, first, second]),
            g.op("TABLE", [x, g.input(integers(np.int8, 256))]),
            g.op("PAD", [x, g.shape(0, 0, 1, 0, 0, 2, 0, 0), first], (1, 6, 7, 3)),
            g.op("MUL", [wide, wide, g.input(np.int8([20]))]),
        )
    )


@pytest.mark.parametrize("mode", ["PROPAGATE", "IGNORE"])
def test_nan_modes(mode):
    g = Block()
    values = np.float32([np.nan, -np.inf, 2])[np.indices((3, 3, 3)).reshape(3, -1).T].reshape(1, 27, 3, 1)
    x, y = g.input(values), g.input(np.roll(values, 1, axis=2))
    bounds = {"min_val": list(np.float32(-1).tobytes()), "max_val": list(np.float32(1).tobytes())}
    window = {"kernel": [1, 3], "stride": [1, 1], "pad": [0, 0, 1, 1]}
    assert_matches_reference(
        g.giving(
            *(g.op(op, [x, y], nan_mode=mode) for op in ("MAXIMUM", "MINIMUM")),
            *(g.op(op, [x], (1, 27, 1, 1), axis=2, nan_mode=mode) for op in ("REDUCE_MAX", "REDUCE_MIN")),
            g.op("ARGMAX", [x], (1, 27, 1), "int32", axis=2, nan_mode=mode),
            g.op("CLAMP", [x], nan_mode=mode, **bounds),
            g.op("MAX_POOL2D", [x], nan_mode=mode, **window),
        )
    )


def test_a_cast_rounds_to_even_and_saturates():
    g = Block()
    x = g.input(np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 127.5, -200, 4e4, 3e9, -np.inf]))
    assert_matches_reference(g.giving(*(g.op("CAST", [x], dtype=dtype) for dtype in ("int8", "int16", "int32"))))


def test_fourier_transforms():
    g = Block()
    parts = [g.input(RANDOM.standard_normal((2, 4, 8), np.float32)) for _ in range(2)]
    outputs = [g.tensor((2, 4, width), "float32") for width in (8, 8, 8, 8, 5, 5)]
    g.operator("FFT2D", parts, outputs[:2])
    g.operator("FFT2D", parts, outputs[2:4], inverse=True)
    g.operator("RFFT2D", parts[:1], outputs[4:])
    assert_matches_reference(g.giving(*outputs))


def test_a_variable_keeps_its_value_and_a_branch_may_write_it():
    def declare(block):
        return block.tensor(X.shape, "float32", "total", variable=True, data=list(X.tobytes()))

    g, adds, keeps = Block(), Block("adds"), Block("keeps")
    total = adds.op("ADD", [adds.input(X), adds.op("IDENTITY", [declare(adds)], table="VariableRead")])
    adds.operator("IDENTITY", [total], ["total"], table="VariableWrite")
    keeps.input(X)
    g.operator("COND_IF", [g.input(np.array(True)), g.input(X)], [], then_graph="adds", else_graph="keeps")
    g.giving(g.op("IDENTITY", [declare(g)], name="now", table="VariableRead"))
    session = tk.Session(tk.compile(g.build(adds, keeps)))
    for condition, times in [(True, 2), (False, 2), (True, 3)]:
        np.testing.assert_array_equal(session.run([np.array(condition), X])["now"], times * X)
    session.reset()
    np.testing.assert_array_equal(session.run([np.array(False), X])["now"], X)


def test_a_custom_operator_is_a_blocker_until_it_is_bound(tmp_path):
    g = Block()
    content = g.giving(g.op("CUSTOM", [g.input(X)], operator_name="Scale", implementation_attrs=[3])).build()
    with pytest.raises(tk.Error, match=r"node 0 \(Scale .*--custom-op Scale=FUNCTION"):
        tk.compile(content)
    (tmp_path / "scale.c").write_text("""#include <kiln_runtime.h>
        int scale(const kiln_custom_node* node, const void* const* in, void* const* out) {
          for (int i = 0; i < 6; ++i) ((float*)out[0])[i] = ((const float*)in[0])[i] * *(const char*)node->options;
          return 0;
        }""")
    subprocess.run(["gcc", "-fPIC", f"-I{ROOT}/include", "-c", "scale.c"], cwd=tmp_path, check=True)
    assert_close(run(content, [X], custom_ops={"Scale": f"{tmp_path}/scale.o:scale"}), [3 * X])


def test_all_blockers_are_named_at_once():
    g = Block()
    x = g.input(X)
    byte = g.op("CAST", [x], dtype="int8")
    outputs = [
        g.op("ARGMIN", [x], (2,), "int32", table="ArgMin", axis=1, nan_mode="IGNORE"),
        g.op("CAST", [byte], dtype="int32", input_unsigned=True),
        g.op("CAST", [x], dtype="FP8E4M3"),
        g.op("ADD", [byte, byte]),
    ]
    with pytest.raises(tk.Error, match="4 nodes cannot be compiled") as caught:
        tk.compile(g.giving(*outputs).build(version=(1, 1)))
    for reason in ["operator 101, which TOSA 1.0 lacks", "attribute in slot 0", "is fp8e4m3", "ADD is in no profile"]:
        assert reason in str(caught.value)


def converted(builder):
    return tosa_tools.serialize_mlir(tosa_tools.convert_tflite(builder.build()))


def test_a_float_network_from_the_converter():
    m = small_network()
    assert_close(run(converted(m), m.feeds), litert(m.build(), m.feeds))


def test_an_open_batch_is_1_unless_a_shape_is_given():
    m = small_network()
    for tensor in m.graph.tensors:
        if tensor.name in ("image", "conv", "relu", "mean", "logits", "scores"):
            tensor.shapeSignature = [-1, *tensor.shape[1:]]
    content = converted(m)
    images = m.floats(3, 8, 8, 3)
    expected = np.concatenate([litert(m.build(), [image[None]])[0] for image in images])
    assert_close(run(content, [images[:1]]), [expected[:1]])
    assert_close(run(content, [images], shapes={"TosaInput_0": images.shape}), [expected])


def test_quantised_layers_from_the_converter_are_exact_and_fuse_as_tflite_does(tmp_path):
    m = ModelBuilder()
    x = m.quantize(m.input(m.integers("int8", 1, 9, 9, 8)), 0.05, 3)
    for name, kind, shape, axis in [
        ("CONV_2D", "Conv2D", (8, 3, 3, 8), 0),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 3, 3, 8), 3),
    ]:
        scales = m.floats(8, low=0.0005, high=0.001)
        weights = m.quantize(m.constant(m.integers("int8", *shape)), scales, 0, axis)
        bias = m.quantize(m.constant(m.integers("int16", 8).astype(np.int32)), scales * np.float32(0.05))
        table = options(kind, padding=SAME, strideH=1, strideW=1, fusedActivationFunction=3)
        table.depthMultiplier = 1
        x = m.quantize(m.op(name, [x, weights, bias], table, dtype="int8", shape=(1, 9, 9, 8)), 0.05, -20)
    assert_close(run(converted(m), m.feeds), litert(m.build(), m.feeds))

    def kernel_count(content):
        (tmp_path / "model").write_bytes(content)
        return len(
            re.findall(
                "^define ", kiln("compile", "model", "--emit", "llvm", "-o", "/dev/stdout", cwd=tmp_path), re.MULTILINE
            )
        )

    assert kernel_count(converted(m)) == kernel_count(m.build()) > 0


def change(part, index, **fields):
    return lambda g: g.json[part][index].update(fields)


def call_itself(g):
    g.operator("COND_IF", [np.array(True)], [], then_graph="main", else_graph="main")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (change("operators", 0, inputs=["z"]), r"node 0 \(ABS\): there is no tensor 'z'; the graph is damaged"),
        (change("operators", 0, inputs=["sum"]), "its operators form a cycle"),
        (change("operators", 0, outputs=["grown"]), "the tensor 'grown' gets a value twice"),
        (lambda g: g.json["operators"].pop(0), "the tensor 'size' never gets a value"),
        (change("operators", 0, attribute_type="ExpAttribute"), "its attributes are another operator's"),
        (change("operators", 2, inputs=["grown"]), r"node 2 \(ADD 'sum'\): .*not valid TOSA 1.0"),
        (change("tensors", 4, shape=[2, 4]), r"node 2 \(ADD 'sum'\): .*not valid TOSA 1.0"),
        (change("tensors", 1, name="x"), "tensor 'x': it is declared twice"),
        (change("tensors", 1, data=[1, 2]), "tensor 'y': it has 2 bytes of data, but needs 24"),
        (change("tensors", 1, offset=10**6, size=24), "tensor 'y': its data lies outside the file"),
        (change("tensors", 1, type="INT64"), "tensor 'y': its type is from a version after 1.0"),
        (change("tensors", 1, is_unranked=True), "tensor 'y': it has no rank"),
        (lambda g: g.json.update(outputs=[]), "the graph has no outputs"),
        (call_itself, "its regions contain themselves"),
    ],
)
def test_a_malformed_graph(damage, message):
    g = chain()
    damage(g)
    with pytest.raises(tk.Error, match=message):
        tk.compile(g.build())


def test_another_version_and_a_truncated_file(tmp_path):
    (tmp_path / "old.tosa").write_bytes(chain().build(version=(0, 80)))
    assert "old.tosa: this graph is for TOSA 0.80" in kiln("check", tmp_path / "old.tosa", status=2)
    (tmp_path / "cut.tosa").write_bytes(chain().build()[:200])
    assert "cut.tosa: this TOSA graph is truncated or damaged" in kiln("check", tmp_path / "cut.tosa", status=2)


def test_changed_bytes_give_a_report_or_an_error():
    content = converted(small_network())
    outcomes = set()
    for _ in range(5000 if FULL else 300):
        changed = bytearray(content)
        changed[RANDOM.integers(8, len(content))] = RANDOM.choice([0, 1, 2, 3, 4, 8, 127, 128, 255])
        try:
            outcomes.add(tk.check(bytes(changed))["compiles"])
        except tk.Error as error:
            outcomes.add(str(error) if "internal error" in str(error) else "refused")
    assert outcomes - {False} == {True, "refused"}
