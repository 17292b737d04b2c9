"""What the job server's kernels compute, against NumPy."""

import copy
import ctypes
import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensorkiln as tk
from harness import FULL, assert_close
from job_client import OMITTED, Server, data, edge, fused, messages, relu, single, tensor

RANDOM = np.random.default_rng(0)


def floats(*shape, dtype="float32"):
    return RANDOM.standard_normal(shape).astype(dtype)


def integers(*shape, dtype="int32"):
    return RANDOM.integers(-100, 100, shape).astype(dtype)


def nhwc(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def windows(x, size, strides, pads=(0, 0, 0, 0), dilations=(1, 1), filler=0):
    padded = np.pad(x, [(0, 0), (0, 0), pads[:2], pads[2:]], constant_values=filler)
    spans = [(n - 1) * d + 1 for n, d in zip(size, dilations, strict=True)]
    return sliding_window_view(padded, spans, (2, 3))[
        :, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]
    ]


def conv(x, w, strides=(1, 1), pads=(0, 0, 0, 0), dilations=(1, 1), groups=1):
    patches = np.split(windows(x, w.shape[2:], strides, pads, dilations), groups, 1)
    parts = [np.einsum("nchwij,ocij->nohw", *pair) for pair in zip(patches, np.split(w, groups), strict=True)]
    return np.concatenate(parts, 1)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def layer_norm(x, gamma, beta, axes, epsilon):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return [(x - mean) / np.sqrt(variance + epsilon) * gamma + beta, mean, variance]


def case(type, inputs, expected, attributes=None, format="ND"):
    """`inputs` holds arrays, None for an omitted operand, and lists of arrays for a variadic one."""

    def describe(x):
        if isinstance(x, list):
            return [describe(part) for part in x]
        return OMITTED if x is None else tensor(x, format=format if x.ndim == 4 else "ND")

    expected = [np.atleast_1d(y) for y in (expected if isinstance(expected, list) else [expected])]
    feeds = [x for item in inputs for x in (item if isinstance(item, list) else [item]) if x is not None]
    return single(type, [describe(x) for x in inputs], [describe(y) for y in expected], attributes), feeds, expected


def stored_as_nhwc(entry, feeds, expected):
    """The same logical NCHW tensors, in the physical format NHWC."""
    entry = copy.deepcopy(entry)
    for slot in entry["input_desc"] + entry["output_desc"]:
        for descriptor in slot if isinstance(slot, list) else [slot]:
            if descriptor["valid"] and len(descriptor["shape"]) == 4:
                descriptor |= {key: [descriptor[key][i] for i in (0, 2, 3, 1)] for key in ("shape", "range")}
                descriptor["format"] = "NHWC"
    return entry, *([nhwc(x) if x.ndim == 4 else x for x in arrays] for arrays in (feeds, expected))


def window_cases():
    x, w, bias = floats(2, 4, 9, 8), floats(6, 4, 3, 2), floats(6)
    y = conv(x, w, (2, 1), (1, 0, 2, 1), (1, 2)) + bias[:, None, None]
    window = {"stride": [1, 1, 2, 1], "pad_list": [1, 0, 2, 1], "dilation": [1, 1, 1, 2], "groups": 1}
    yield "conv", case("Conv2D", [x, w, bias, None], y, window | {"format": "NCHW", "offset_x": 0}, "NCHW")
    yield "conv_stored_nhwc", stored_as_nhwc(*case("Conv2D", [x, w, bias], y, window, "NCHW"))
    window = {"strides": [1, 2, 1, 1], "pads": [1, 0, 2, 1], "dilations": [1, 1, 2, 1], "data_format": "NHWC"}
    yield "conv_nhwc", case("Conv2D", [nhwc(x), nhwc(w), bias], nhwc(y), window, "NHWC")
    plain = {"stride": [1, 1, 1, 1], "pad_list": [1, 1, 1, 1], "dilation": [1, 1, 1, 1]}
    w = floats(6, 2, 3, 3)
    yield "conv_groups", case("Conv2D", [x, w], conv(x, w, pads=(1,) * 4, groups=2), plain | {"groups": 2})
    q, v, offset = integers(1, 4, 5, 5, dtype="int8"), integers(3, 4, 3, 3, dtype="int8"), integers(3)
    y = conv(q.astype("int32"), v.astype("int32"), pads=(1,) * 4) + offset[:, None, None]
    yield "conv_int8", case("Conv2D", [q, v, offset], y, plain, "NCHW")

    w = floats(2, 4, 3, 3)
    grouped = w.transpose(1, 0, 2, 3).reshape(8, 1, 3, 3)
    y = conv(x, grouped, (2, 2), (0, 1, 1, 1), groups=4)
    window = {"stride": [1, 1, 2, 2], "dilation": [1, 1, 1, 1], "pad_list": [0, 1, 1, 1], "format": "NCHW"}
    yield "depthwise", case("DepthwiseConv2D", [x, w, None, None], y, window, "NCHW")
    yield "depthwise_grouped", stored_as_nhwc(*case("DepthwiseConv2D", [x, grouped], y, window, "NCHW"))

    pool = {"kernel_size": [1, 1, 3, 3], "strides": [1, 1, 2, 2], "pad_mode": "SAME", "format": "NCHW"}
    patches = windows(x, (3, 3), (2, 2), (1, 1, 0, 1), filler=np.nan)
    yield "max_pool", case("MaxPool", [x], np.nanmax(patches, (4, 5)), pool, "NCHW")
    yield "avg_pool", case("AvgPool", [x, None, None], np.nanmean(patches, (4, 5)), pool, "NCHW")
    pool = {"ksize": [1, 2, 3, 1], "strides": [1, 1, 2, 1], "padding": "VALID", "data_format": "NHWC"}
    yield "avg_pool_nhwc", case("AvgPool", [nhwc(x)], nhwc(windows(x, (2, 3), (1, 2)).mean((4, 5))), pool, "NHWC")


def other_cases():
    a, b, bias = floats(5, 7), floats(9, 5), floats(9)
    yield "matmul", case("MatMul", [a, b, bias, None], a.T @ b.T + bias, {"transpose_x1": True, "transpose_x2": True})
    i, j = integers(3, 8, dtype="int8"), integers(8, 5, dtype="int8")
    yield "matmul_int8", case("MatMul", [i, j], i.astype("int32") @ j.astype("int32"))
    yield "matmul_int32", case("MatMul", [i.astype("int32"), j.astype("int32")], i.astype("int32") @ j.astype("int32"))
    h, g = a.astype("float16"), b.T.astype("float16")
    product = h.T.astype("float32") @ g.astype("float32")
    yield "matmul_half", case("MatMul", [h, g], product, {"transpose_a": True, "transpose_b": False})
    p, q = floats(2, 3, 4, 5), floats(3, 6, 5)
    yield "batch_matmul", case("BatchMatMul", [p, q], p @ q.swapaxes(1, 2), {"adj_x1": False, "adj_x2": True})

    x, c = floats(2, 3, 4, 5), [floats(3) for _ in range(4)]
    yield "bias_add", case("BiasAdd", [x, c[0]], x + c[0][:, None, None], {"format": "NCHW"}, "NCHW")
    yield "bias_add_nhwc", case("BiasAdd", [nhwc(x), c[0]], nhwc(x) + c[0], {"data_format": "NHWC"})
    c[3] = np.abs(c[3])
    scale, offset, mean, variance = (part[:, None, None] for part in c)
    y = (x - mean) / np.sqrt(variance + 1e-3) * scale + offset
    yield "bn_infer", case("BNInfer", [x, *c], y, {"epsilon": 1e-3}, "NCHW")
    yield "bn_infer_stored_nhwc", stored_as_nhwc(*case("BNInfer", [x, *c], y, {"epsilon": 1e-3}, "NCHW"))
    gamma, beta = floats(5), floats(5)
    norm = {"begin_norm_axis": 2, "begin_params_axis": -1, "epsilon": 1e-2}
    yield "layer_norm", case("LayerNorm", [x, gamma, beta], layer_norm(x, gamma, beta, (2, 3), 1e-2), norm)
    yield "softmax", case("SoftmaxV2", [a], softmax(a, -1))
    yield "softmax_stored_nhwc", stored_as_nhwc(*case("SoftmaxV2", [x], softmax(x, 1), {"axis": [1]}, "NCHW"))
    yield "log_softmax", case("LogSoftmaxV2", [a], np.log(softmax(a, 0)), {"axis": 0})
    yield "sum", case("ReduceSum", [x], x.sum((1, 3)), {"axis": [-1, 1], "keep_dims": False})
    yield "sum_of_all", case("ReduceSum", [x], x.sum(), {"axis": []})
    yield "mean", case("ReduceMean", [x], x.mean(2, keepdims=True), {"axis": 2, "keep_dims": True})
    entry, feeds, expected = case("ReduceMax", [x, np.array([0, 2])], x.max((0, 2)), {"keep_dims": False})
    entry["input_desc"][1] |= {"const_value": [0, 2], "const_value_dtype": "int64"}
    yield "max_along_constant", (entry, feeds, expected)

    row = floats(4, 1)
    binary = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide}
    for name, function in (binary | {"Maximum": np.maximum, "Minimum": np.minimum}).items():
        yield name, case(name, [x, row], function(x, row))
    yield "add_half", case("Add", [h, h[0]], h + h[0])
    yield "add_n", case("AddN", [[a, 2 * a, a * a]], 3 * a + a * a, {"N": 3})
    wide = 5 * a
    unary = {"Relu": np.maximum(wide, 0), "Relu6": wide.clip(0, 6), "Sigmoid": 1 / (1 + np.exp(-wide))}
    unary |= {"Tanh": np.tanh(wide), "Exp": np.exp(wide), "Neg": -wide, "Abs": abs(wide), "Square": wide**2}
    unary["Gelu"] = wide / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (wide + 0.044715 * wide**3)))
    for name, y in unary.items():
        yield name, case(name, [wide], y)
    yield "Sqrt", case("Sqrt", [abs(a)], np.sqrt(abs(a)))
    yield "Rsqrt", case("Rsqrt", [abs(a)], 1 / np.sqrt(abs(a)))
    yield "exp_of_base", case("Exp", [a], 2 ** (3 * a + 1), {"base": 2.0, "scale": 3.0, "shift": 1.0})
    yield "cast", case("Cast", [wide], wide.astype("int32"), {"dst_type": 3})
    steps = np.array([-256, 0, 3], "int32")
    yield "cast_to_bool", case("Cast", [steps], (steps != 0).astype("int8"), {"dst_type": 12})
    yield "transpose", case("Transpose", [x], x.transpose(3, 0, 2, 1), {"perm": [3, 0, 2, 1]})
    more = floats(2, 1, 4, 5)
    joined = case("Concat", [[x, more, x]], np.concatenate([x, more, x], 1), {"axis": -3}, "NCHW")
    yield "concat", joined
    yield "concat_stored_nhwc", stored_as_nhwc(*joined)


CASES = dict([*window_cases(), *other_cases()])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        server.initialize()
        yield server


def assert_computes(library, feeds, expected):
    got = list(tk.Session(library).run([np.ascontiguousarray(x) for x in feeds]).values())
    assert_close(got, expected, 1e-3 if expected[0].dtype == np.float16 else 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_operator(server, name):
    entry, feeds, expected = CASES[name]
    check = server.submit("CheckSupport", name, entry)
    assert (check["status"], check["result"], check["process_info"]) == ("SUCCESS", "FULLY_SUPPORTED", [])
    assert_computes(server.compile(name, entry), feeds, expected)


@pytest.mark.parametrize("name", CASES if FULL else list(CASES)[::8])
def test_operator_with_open_axes(server, name):
    entry, feeds, expected = copy.deepcopy(CASES[name])
    for position, slot in [*enumerate(entry["input_desc"]), *enumerate(entry["output_desc"])]:
        for descriptor in slot if isinstance(slot, list) else [slot]:
            if descriptor["valid"] and not ("Conv2D" in entry["type"] and position == 1):
                keeps = {"NCHW": 1, "NHWC": 3}[descriptor["format"]] if "Depthwise" in entry["type"] else None
                descriptor["range"] = [[n, n] if i == keeps else [1, -1] for i, n in enumerate(descriptor["shape"])]
    library = server.compile(f"open_{name}", entry | {"build_type": "fuzzily_build"})
    assert isinstance(tk.Session(library).inputs[0].shape[0], str)
    assert_computes(library, feeds, expected)


def test_a_whole_conversation(tmp_path):
    entry, feeds, expected = CASES["conv"]
    with Server(tmp_path) as server:
        warning = messages(server.initialize({"socVersion": "Ascend910A", "op_debug_level": "0"}), 2)
        assert "'Ascend910A' is no target" in warning
        assert "NCHW" in json.loads(server.submit("SelectFormat", "conv", entry)["result"])["input0"]["format"]
        assert server.submit("CheckSupport", "conv", entry)["result"] == "FULLY_SUPPORTED"
        jobs = [server.submit(kind, "conv2d_1_0", entry) for kind in ("PreCompile", "Compile")]
        assert [(job["status"], job["result"]) for job in jobs] == [("RUNNING", "")] * 2
        prebuilt = json.loads(server.wait(jobs[0])["result"])
        assert prebuilt.keys() == {"op_pattern", "op_params", "core_type"}
        assert json.loads(prebuilt["op_pattern"]) == {"pattern": "Convolution"}
        library = server.binary(jobs[1])
        assert_computes(library, feeds, expected)
        assert hasattr(
            ctypes.CDLL(library), json.loads((server.kernel_meta / "conv2d_1_0.json").read_text())["kernelName"]
        )
        files = {path.name for path in server.kernel_meta.iterdir()}
        assert files == {"file.lock", "conv2d_1_0.json", "libconv2d_1_0.so", "libconv2d_1_0.h"}
        final = server.send("Finalize", {"SocInfo": server.soc})
        assert (final["status"], final["result"], server.kernel_meta.exists()) == ("SUCCESS", "", False)
        assert server.say("FINISH") == "ACK"
        assert server.process.wait() == 0


@pytest.mark.parametrize(
    ("name", "pattern"),
    {"Relu": "ElemWise", "Add": "Broadcast", "sum": "CommReduce", "depthwise": "DepthwiseConvolution"}.items(),
)
def test_patterns(server, name, pattern):
    prebuilt = json.loads(server.run("PreCompile", name, CASES[name][0])["result"])
    assert json.loads(prebuilt["op_pattern"])["pattern"] == pattern


@pytest.mark.parametrize("name", ["conv", "matmul", "layer_norm", "max_along_constant", "cast", "concat", "Relu6"])
def test_every_selected_format_is_supported(server, name):
    entry = CASES[name][0]
    selected = json.loads(server.submit("SelectFormat", name, entry)["result"])
    roles = [
        (f"{role}{i}", f"{role}_desc", i) for role in ("input", "output") for i in range(len(entry[f"{role}_desc"]))
    ]
    assert list(selected) == [role for role, _, _ in roles]
    columns = [
        zip(choice["dtype"].split(","), choice["format"].split(","), strict=True) for choice in selected.values()
    ]
    combinations = list(zip(*columns, strict=True))
    assert len(set(combinations)) == len(combinations) > 2
    for combination in combinations:
        chosen = copy.deepcopy(entry)
        for (_, key, i), (dtype, format) in zip(roles, combination, strict=True):
            for descriptor in chosen[key][i] if isinstance(chosen[key][i], list) else [chosen[key][i]]:
                descriptor |= {"dtype": dtype, "format": format, "range": []}
                if format == "NHWC":
                    descriptor["shape"] = [descriptor["shape"][axis] for axis in (0, 2, 3, 1)]
        reply = server.submit("CheckSupport", name, chosen)
        assert reply["result"] == "FULLY_SUPPORTED", (combination, reply)


def test_fused_convolution_with_an_exported_edge(server):
    x, w, bias, other = floats(1, 3, 6, 7), floats(4, 3, 3, 3), floats(4), floats(1, 4, 6, 7)
    inputs = [edge(name, array.shape, format="NCHW") for name, array in zip("xwbo", (x, w, bias, other), strict=True)]
    c, biased, total, out = (edge(name, other.shape, format="NCHW") for name in ("c", "biased", "total", "out"))
    absent = {"name": "optional_0", "shape": "NULL", "data_type": 0}
    library = server.compile(
        "te_fusion_conv",
        *map(data, [inputs[3], *inputs[:2], absent, inputs[2]]),
        fused("Conv2D", [*inputs[:2], absent], [c], {"stride": [1, 1], "pad_list": [1] * 4}),
        fused("BiasAdd", [c, inputs[2]], [biased, biased | {"shape": []}], {"format": "NCHW"}),
        fused("Add", [biased, inputs[3]], [total]),
        fused("Relu", [total], [out]),
    )
    y = conv(x, w, pads=(1,) * 4) + bias[:, None, None]
    assert_computes(library, [other, x, w, bias], [y, np.maximum(y + other, 0)])


def test_fused_repeats_variadic_operands_and_further_outputs(server):
    a, square = edge("a", [-1, 4]), edge("square", [-1, 4])
    joined, gamma, beta = edge("joined", [-1, 8]), edge("gamma", [8]), edge("beta", [8])
    norm = [edge("n", [-1, 8]), edge("n_1", [-1, 1], output_index=1), edge("n_2", [-1, 1], output_index=2)]
    library = server.compile(
        "te_fusion_norm",
        *map(data, [a, a, a, gamma, beta]),
        fused("Mul", [a, a], [square]),
        fused("Concat", [square | {"dyn_index": 0}, a | {"dyn_index": 1}], [joined], {"axis": 1}),
        fused("LayerNorm", [joined, gamma, beta], norm, {"begin_norm_axis": 1, "begin_params_axis": 1}),
        fused("Sub", [norm[0], norm[1]], [edge("out", [-1, 8])]),
    )
    for rows in (1, 19):
        feeds = [floats(rows, 4), floats(rows, 4), floats(rows, 4), floats(8), floats(8)]
        y, mean, variance = layer_norm(np.hstack([feeds[0] * feeds[1], feeds[2]]), *feeds[3:], 1, 1e-7)
        assert_computes(library, feeds, [variance, y - mean])


def test_dynamic_convolution_keeps_to_its_ranges(server):
    w = floats(4, 3, 3, 3)
    image = tensor([-1, 3, -1, -1], format="NCHW", range=[[1, 2048], [3, 3], [4, 2048], [4, 2048]])
    window = {"stride": [1, 1, 2, 2], "pad_list": [-1] * 4}
    entry = single("Conv2D", [image, tensor(w)], [tensor([-1, 4, -1, -1])], window, unknown_shape=True)
    library = server.compile("dynamic_conv", entry)
    for x, pads in [(floats(1, 3, 5, 8), (1, 1, 0, 1)), (floats(3, 3, 12, 21), (0, 1, 1, 1))]:
        assert_computes(library, [x, w], [conv(x, w, (2, 2), pads)])
    with pytest.raises(tk.Error, match="must be from 4 to 2048"):
        tk.Session(library).run([floats(1, 3, 3, 8), w])


def test_dynamic_operands_broadcast_and_multiply(server):
    anything = tensor([-1, -1])
    difference = server.compile("dynamic_sub", single("Sub", [anything] * 2, [anything], unknown_shape=True))
    for shapes in [((3, 20), (3, 20)), ((1, 5), (4, 1))]:
        a, b = (floats(*shape) for shape in shapes)
        assert_computes(difference, [a, b], [a - b])
    product = server.compile("dynamic_matmul", single("MatMul", [anything, anything, tensor([-1])], [anything]))
    a, b, bias = floats(3, 17), floats(17, 9), floats(9)
    assert_computes(product, [a, b, bias], [a @ b + bias])
    with pytest.raises(tk.Error, match="disagree"):
        tk.Session(product).run([a, b[1:], bias])


def test_a_fuzzy_build_covers_the_stated_range(server):
    x = tensor([4, 8], range=[[2, 16], [8, 8]])
    library = server.compile("fuzzy", single("Tanh", [x], [x], build_type="fuzzily_build"))
    for a in (floats(2, 8), floats(16, 8)):
        assert_computes(library, [a], [np.tanh(a)])
    with pytest.raises(tk.Error, match="must be from 2 to 16"):
        tk.Session(library).run([floats(17, 8)])
    assert tk.Session(server.compile("exact", single("Tanh", [x], [x]))).inputs[0].shape == (4, 8)


USER_OPERATORS = """kiln_ir 1
dim {name="n", low=1, high=64}

function "flat_scale"
  input {name="x"}
  input {name="factor"}
  output {name="y"}
graph (%x: float32[n, 4], %factor: float32[1]) {
  %flat = reshape(%x) {shape=[4 * n]}
  %y = mul(%flat, %factor)
  return (%y)
}

function "double_until"
  input {name="x"}
  input {name="limit"}
  output {name="y"}
graph (%x: float32[m], %limit: float32[1]) {
  %y, %same = while_loop(%x, %limit) graph (%x: float32[m], %limit: float32[1]) {
    %peak = reduce_max(%x) {axes=[0]}
    %low = less(%peak, %limit)
    %more = reshape(%low) {shape=[]}
    return (%more)
  } graph (%x: float32[m], %limit: float32[1]) {
    %twice = add(%x, %x)
    return (%twice, %limit)
  }
  return (%y)
}
"""


def test_user_written_operators(server, tmp_path):
    (tmp_path / "mine.kir").write_text(USER_OPERATORS)
    mine = {"py_module_path": str(tmp_path / "mine.kir")}
    x = floats(3, 4)
    entry = single("Flat_Scale", [x], [x.ravel()], {"factor": 2.5}, **mine)
    assert_computes(server.compile("mine", entry), [x], [2.5 * x.ravel()])
    assert json.loads(server.submit("SelectFormat", "mine", entry)["result"])["input0"]["dtype"] == "float32"

    a, flat, doubled = edge("a", [-1, 4]), edge("flat", [-1]), edge("doubled", [-1])
    library = server.compile(
        "te_fusion_mine",
        data(a),
        fused("Flat_Scale", [a], [flat], {"factor": 0.5}, **mine),
        fused("Double_Until", [flat], [doubled], {"limit": 10}, **mine),
        fused("Neg", [doubled], [edge("out", [-1])]),
    )
    x = np.arange(8, dtype="float32").reshape(2, 4)
    assert_computes(library, [x], [-2 * x.ravel()])
    with pytest.raises(tk.Error, match="n must be from 1 to 64"):
        tk.Session(library).run([floats(65, 4)])
    wrong = single("Flat_Scale", [tensor([3, 5])], [tensor([15])], {"factor": 1}, **mine)
    assert "its input 'x' is float32[n, 4], not float32[3, 5]" in messages(server.run("Compile", "wrong", wrong), 3)


def test_python_is_never_run(server, tmp_path):
    (tmp_path / "op.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    reply = server.run("Compile", "python", relu(py_module_path=str(tmp_path / "op.py")))
    assert (reply["status"], (tmp_path / "ran").exists()) == ("FAILED", False)
    assert "Python is never run" in messages(reply, 3)


def test_attributes_go_by_position_where_names_are_new_or_missing(server):
    x = floats(3, 4)
    entry = single("ReduceSum", [x], [x.sum(keepdims=True)], {"axis": [0], "keeps_rank": True})
    entry["attrs"][0]["valid"] = False
    entry["attr_desc"] = [True]
    assert server.submit("CheckSupport", "by_position", entry)["result"] == "FULLY_SUPPORTED"
    job = server.run("Compile", "by_position", entry)
    assert "'keeps_rank' is taken for 'keep_dims'" in messages(job, 2)
    assert_computes(server.binary(job), [x], [x.sum(keepdims=True)])
    entry = {key: value for key, value in CASES["conv"][0].items() if key != "attrs"}
    assert server.submit("CheckSupport", "conv", entry)["result"] == "FULLY_SUPPORTED"


def test_tuning_leaves_records_in_the_bank(tmp_path):
    a, b = floats(48, 64), floats(64, 80)
    entry, feeds, expected = case("MatMul", [a, b], a @ b)
    tuning = {"tune_bank_path": "bank", "tune_dump_path": "dump", "tune_op_list": ["net/tuned", "net/arm"]}
    with Server(tmp_path) as server:
        server.initialize({"autoTilingMode": "RL,GA"}, TuneInfo=tuning | {"tune_seconds": 0.2})
        assert_computes(server.binary(server.submit("Tune", "unlisted", entry)), feeds, expected)
        assert not (tmp_path / "bank").exists()
        job = server.run("Tune", "tuned", entry)
        assert_computes(server.binary(job), feeds, expected)
        assert json.loads((tmp_path / "dump" / "tuned.json").read_text())["candidates"] > 0
        records = (tmp_path / "bank" / "tensorkiln_records.jsonl").read_text().splitlines()
        assert {type(json.loads(line)) for line in records} == {dict}

        server.soc["socVersion"] = "armv7"
        job = server.run("Tune", "arm", entry)
        assert "it was not tuned" in messages(job, 2)
        assert server.binary(job).read_bytes()[18:20] == bytes([40, 0])  # ELF's number for Arm.
        # Plain jobs read the bank too.
        assert "tensorkiln_records.jsonl" in messages(server.run("Compile", "plain", entry), 2)
