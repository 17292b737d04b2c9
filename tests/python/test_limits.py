"""The limits of docs/security.md: past one a model is refused, and below them its size is no obstacle."""

import ctypes
import json
import resource
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import tensorkiln as tk
from harness import FULL, assert_close, kiln, litert
from onnx_builder import GraphBuilder, assert_matches_onnxruntime, declare, run_onnxruntime

X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(1, 8)
LINKS = 100_000 if FULL else 6000


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))


def confined(verb, content, *arguments, status=0):
    """With 2 GB of addresses, and a stack that recursion along a chain would overflow."""
    Path("model").write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return kiln(verb, "model", *arguments, status=status, preexec_fn=confine)


def refusal(content):
    message = confined("compile", content, "-o", "m.so", status=2)
    assert message.startswith("kiln: model: ")
    assert list(Path().iterdir()) == [Path("model")]
    return message


def run_confined(content, x):
    np.save("x.npy", x)
    confined("run", content, "--input", "x.npy", "-o", "y.npz")
    return list(np.load("y.npz").values())


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def g():
    return GraphBuilder()


def test_too_high_a_rank(g):
    model = g.model(g.node("Relu", g.input(np.zeros([1] * 17, np.float32))))
    assert "17 axes; the limit is 16" in refusal(model)


def test_too_large_a_tensor(g):
    model = g.model(g.node("Expand", g.input(X), np.int64([2**32, 8])))
    assert "over the limit of 64 GiB a tensor" in refusal(model)


def test_too_many_onnx_nodes(g):
    model = g.model(g.node("Relu", g.input(X)))
    model.graph.MergeFromString(helper.make_graph(g.nodes, "", [], []).SerializeToString() * 500_000)
    assert "over 500000 nodes" in refusal(model)


def test_too_many_tensorflow_nodes():
    assert "over 500000 nodes" in refusal(b"\x0a\x09\x0a\x01n\x12\x04NoOp" * 500_001)


def test_too_many_ports(g):
    x = g.input(X)
    model = g.model(*[g.node("Identity", x) for _ in range(8192)])
    assert "8193 inputs and outputs; the limit is 8192" in refusal(model)


def test_too_deep_a_nest():
    text = 'kiln_ir 1\nfunction "main"\ngraph (%c: bool[]) {\n' + "%y = if_else(%c) graph (%c: bool[]) {\n" * 10_000
    assert "nest" in refusal(text.encode())


@pytest.mark.skipif(not FULL, reason="it takes some seconds")
def test_functions_that_double_at_each_level(g):
    def function(level):
        op, domain = (f"f{level - 1}", "own") if level else ("Identity", "")
        nodes = [helper.make_node(op, [a], [b], domain=domain) for a, b in ("xt", "ty")]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
        return helper.make_function("own", f"f{level}", ["x"], ["y"], nodes, opsets)

    model = g.model(g.node("f29", g.input(X), domain="own"), functions=list(map(function, range(30))))
    assert "expand to over 2000000 nodes" in refusal(model)


def test_a_size_whose_formula_doubles_at_each_node(g):
    x = g.input(X, open_axes=True)
    size = g.node("Shape", x)
    for _ in range(60):
        size = g.node("Add", g.node("Div", size, np.int64(3)), g.node("Div", size, np.int64(2)))
    model = g.model(g.node("Cast", size, to=TensorProto.FLOAT))
    assert_close(run_confined(model, X), run_onnxruntime(model, g.feeds))


def test_a_size_that_takes_too_long_to_fold_is_left_to_the_run(g):
    ones = g.node("ConstantOfShape", np.int64([60_000, 60_000]), value=np.int64([1]))
    total = g.node("ReduceMax", g.node("Neg", ones), np.int64([0, 1]), keepdims=0)
    model = g.model(g.node("Reshape", g.input(X), g.node("Unsqueeze", total, np.int64([0]))))
    assert "compiles." in confined("check", model)


def test_a_product_of_constants_that_takes_too_long_to_fold(g):
    tall = g.constant(np.ones((1, 1, 400, 400), np.float32))
    assert "compiles." in confined("check", g.model(g.node("Conv", tall, tall, pads=[200] * 4)))


def test_constants_out_of_all_proportion_to_the_file():
    shape = "tensor_shape { dim { size: 1000000000 } }"
    value = f'attr {{ key: "value" value {{ tensor {{ dtype: DT_INT8 {shape} int_val: [1, 2] }} }} }}'
    text = f'node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: DT_INT8 }} }} {value} }}'
    text += 'node { name: "y" op: "Abs" input: "c" }'
    assert "constants that it computes are over the limit" in refusal(text.encode())


def test_records_that_nest_too_deeply(tmp_path):
    (tmp_path / "records").write_text('{"kiln_records":' + "[" * 200_000 + "]" * 200_000 + "}\n")
    assert "not a tuning record" in kiln(
        "compile", "zoo:squeezenet_v1.1", "--records", "records", "-o", "m.so", status=2
    )


@pytest.mark.parametrize("open_axes", [False, [0]])
def test_a_long_chain(g, open_axes):
    x, turn = g.input(X, open_axes=open_axes), g.constant(np.roll(np.eye(8, dtype=np.float32), 1, axis=1))
    for _ in range(LINKS // 2 + 3):
        x = g.node("Neg", g.node("MatMul", x, turn))
    assert_close(run_confined(g.model(x), X), [-np.roll(X, LINKS // 2 + 3)])


def test_a_long_chain_of_lookups_does_not_hide_later_sizes(g):
    """Asking at each link whether its index is a constant spends all that importing may look back."""
    x, table = g.input(X), g.constant(np.roll(np.arange(8), 1))
    index = g.node("ArgMax", x, axis=1)
    for _ in range(1003):
        index = g.node("Gather", table, index)
    size = g.node("Div", g.node("Shape", x), np.int64([1, 2]))
    model = g.model(index, g.node("Expand", g.node("ReduceMax", x), size))
    assert_close(run_confined(model, X), run_onnxruntime(model, g.feeds))
    assert tk.compile(model.SerializeToString()).outputs[1].shape == (1, 4)


def test_a_long_tensorflow_chain_in_reverse_order():
    shape = 'attr { key: "shape" value { shape { dim { size: 1 } dim { size: 8 } } } }'
    nodes = [f'node {{ name: "n0" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} {shape} }}']
    nodes += [f'node {{ name: "n{i + 1}" op: "{("Neg", "Identity")[i % 2]}" input: "n{i}" }}' for i in range(LINKS + 1)]
    assert_close(run_confined("\n".join(reversed(nodes)).encode(), X), [-X])


def test_a_long_tflite_chain(m):
    x = m.input(X)
    for _ in range(LINKS + 1):
        x = m.op("NEG", [x], shape=X.shape)
    assert_close(run_confined(m.build(), X), [-X])


@pytest.mark.skipif(not FULL, reason="it takes some seconds")
def test_more_quantized_sums_than_are_linearized(m):
    total = step = m.quantize(m.input(m.integers("int8", 64)), 0.5)
    for i in range(1100):
        total = m.quantize(m.op("SUB", [step, total], dtype="int8", shape=[64]), 0.5 + i % 3 / 8)
    content = m.build()
    assert_close(run_confined(content, m.feeds[0]), litert(content, m.feeds), 0)


@pytest.mark.parametrize("open_axes", [False, [0]])
def test_thousands_of_tensors_alive_at_once(g, open_axes):
    random = np.random.default_rng(0)
    down = [g.input(random.integers(-9, 9, (3, 8)).astype(np.float32), open_axes=open_axes)]
    widths = [8, *random.choice([8, 40, 72], 1100)]
    picks = {
        (a, b): g.constant(np.eye(a, dtype=np.float32)[:, np.arange(b) % a]) for a in set(widths) for b in set(widths)
    }
    for a, b in pairwise(widths):
        down.append(g.node("MatMul", down[-1], picks[a, b]))
    x = down.pop()
    for a, b in pairwise(reversed(widths)):
        x = g.node("Sub", down.pop(), g.node("MatMul", x, picks[a, b]))
    assert_matches_onnxruntime(g.model(x), g.feeds, tolerance=0)


def test_a_loop_and_a_branch_that_are_longer_than_one_function(g):
    """Sizes that the run finds cross from one part of the program to the next."""
    turn = g.constant(np.roll(np.eye(8, dtype=np.float32), 1, axis=1))

    def turned(graph, x):
        for _ in range(301):
            x = graph.node("MatMul", x, turn)
        return x

    body = g.subgraph()
    passes, goes_on, rows = body.input(np.int64(0)), body.input(np.bool_(True)), body.input(X, shape=[None, 8])
    longer, same = body.subgraph(), body.subgraph()
    grown = turned(longer, longer.node("Concat", turned(longer, rows), X, axis=0))
    is_early = body.node("Less", passes, np.int64(2))
    rows = body.node("If", is_early, then_branch=longer.graph(grown), else_branch=same.graph(same.node("Neg", rows)))
    results = body.graph(
        declare(body.node("Identity", goes_on), bool, []), declare(turned(body, rows), "float32", [None, 8])
    )
    loop = g.node("Loop", g.input(np.int64(3)), np.bool_(True), g.input(X, open_axes=[0]), body=results)
    assert_matches_onnxruntime(g.model(turned(g, loop)), g.feeds, tolerance=0)


def test_hundreds_of_outputs_reach_their_own_arguments(g):
    x = g.input(X)
    outputs = [g.node("Add", x, X + np.float32(i)) for i in range(300)]
    tk.compile(g.model(*outputs).SerializeToString()).save("many.so")
    library, instance = ctypes.CDLL("./many.so"), ctypes.c_void_p()
    results = np.zeros((300, 8), np.float32)
    assert library.many_create(None, ctypes.byref(instance)) == 0
    assert library.many_run(instance, *(ctypes.c_void_p(row.ctypes.data) for row in (X, *results))) == 0
    library.many_destroy(instance)
    np.testing.assert_array_equal(results, X + (X + np.arange(300, dtype=np.float32)[:, None]))


@pytest.mark.skipif(not FULL, reason="it takes 7 GB of memory")
def test_a_model_over_2_gb(g):
    rows, depth = 4096, 72 * 1024
    random, x = np.random.default_rng(0), np.zeros((1, depth), np.float32)
    x[0, [0, -1]] = 1, 2
    name, outputs, expected = g.input(x), [], []
    with Path("weights").open("wb") as file:
        for layer in range(2):
            weights = np.zeros((rows, depth), np.float32)
            weights[:, [0, -1]] = random.integers(99, size=(rows, 2))
            tensor = TensorProto(name=f"w{layer}", dims=weights.shape, data_type=1, data_location=TensorProto.EXTERNAL)
            for key, value in {"location": "weights", "offset": file.tell(), "length": weights.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            weights.tofile(file)
            g.initializers.append(tensor)
            outputs.append(g.node("Gemm", name, tensor.name, transB=1))
            expected.append(weights[None, :, 0] + 2 * weights[None, :, -1])
    Path("large.onnx").write_bytes(g.model(*outputs).SerializeToString())
    kiln("compile", "large.onnx", "-o", "large.so")
    assert Path("large.so").stat().st_size > 2**31
    assert_close(list(tk.Session("large.so").run([x]).values()), expected, tolerance=0)
    for large in ("weights", "large.so"):
        Path(large).unlink()


def test_billions_of_sizes(g):
    sizes = g.node("Expand", g.input(np.int64([1])), np.int64([2**32]))
    assert "it is given 4294967296 sizes, and the limit is 65536" in refusal(
        g.model(g.node("Expand", g.input(X), sizes))
    )


def test_a_range_without_end(g):
    endless = g.node("Range", np.float32(0), np.float32(np.inf), np.float32(1e-30))
    assert "node 0 (Range" in refusal(g.model(g.node("Add", g.input(X), endless)))


def test_dozens_of_crops_along_an_open_axis(g):
    """As in WaveNet, and then as in Swin. Each size depends on the one before it several times."""
    random = np.random.default_rng(0)
    x = g.input(random.uniform(-1, 1, (1, 4, 200)).astype(np.float32), open_axes=[2])
    for layer in range(20):
        y = g.node("Conv", x, random.uniform(-0.2, 0.2, (4, 4, 2)).astype(np.float32), dilations=[2 ** (layer % 4)])
        start = g.node("Neg", g.node("Shape", y, start=2))
        x = g.node("Add", y, g.node("Slice", x, start, np.int64([2**63 - 1]), np.int64([2])))
    for _ in range(12):
        length, window = g.node("Shape", x, start=2), np.int64([7])
        missing = g.node("Mod", g.node("Sub", window, g.node("Mod", length, window)), window)
        y = g.node("Pad", x, g.node("Concat", np.int64([0] * 5), missing, axis=0))
        y = g.node("Reshape", g.node("Softmax", g.node("Reshape", y, np.int64([4, -1, 7]))), np.int64([1, 4, -1]))
        x = g.node("Add", x, g.node("Slice", y, np.int64([0]), length, np.int64([2])))
    assert_matches_onnxruntime(g.model(x), g.feeds)


def test_a_large_computed_constant_that_many_branches_read(g):
    places = g.node("Range", np.int64(0), np.int64(2048), np.int64(1))
    mask = g.node(
        "Cast", g.node("LessOrEqual", places, g.node("Unsqueeze", places, np.int64([1]))), to=TensorProto.FLOAT
    )
    x, condition = g.input(np.ones((1, 2048), np.float32)), g.input(np.bool_(True))
    for _ in range(40 if FULL else 5):
        first, second = g.subgraph(), g.subgraph()
        branches = first.graph(first.node("MatMul", x, mask)), second.graph(second.node("Neg", x))
        x = g.node("If", condition, then_branch=branches[0], else_branch=branches[1])
    assert tk.check(g.model(x))["compiles"]


def test_a_shape_without_a_name_is_for_the_only_onnx_input(g):
    x = g.input(X, open_axes=True)
    assert "float32[3, 5]" in confined("inspect", g.model(g.node("Relu", x)), "--shape", "3x5")
    two = g.model(g.node("Add", x, g.input(X)))
    assert "2 inputs; say which" in confined("inspect", two, "--shape", "3x5", status=2)


def test_a_long_chain_of_unknown_tensorflow_operators():
    """Each result is blocked by all the nodes before it: more, in all, than fit in memory as separate lists."""
    shape = 'attr { key: "shape" value { shape { dim { size: 8 } } } }'
    nodes = [f'node {{ name: "n0" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} {shape} }}']
    nodes += [f'node {{ name: "n{i + 1}" op: "Mystery" input: "n{i}" }}' for i in range(20_000)]
    answer = confined("check", "\n".join(nodes).encode(), status=1)
    assert "20000 nodes cannot be compiled" in answer
    assert "(Mystery 'n1') and 19999 more like it" in answer


def test_a_sum_of_many_operands(g):
    rows = np.arange(8 * 3000, dtype=np.float32).reshape(-1, 8) % 5
    parts = g.node("Split", g.input(rows), outputs=len(rows), num_outputs=len(rows))
    assert_close(run_confined(g.model(g.node("Sum", *parts)), rows), [rows.sum(0, keepdims=True)])


def test_a_sequence_that_grows_at_each_node(g):
    """Its 40,000 lengths together would not fit in memory. The first is read again at the end."""
    x = g.input(X)
    first = grown = g.node("SequenceConstruct", g.node("Neg", x))
    for _ in range(40_000):
        grown = g.node("SequenceInsert", grown, x)
    last = g.node("SequenceAt", grown, np.int64(40_000))
    again = g.node("SequenceAt", g.node("SequenceInsert", first, last), np.int64(0))
    assert_close(run_confined(g.model(last, again), X), [X, -X])


def test_a_long_cut_is_given_once():
    single = 'attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape { } } }'
    names = [f"feature{i}" for i in range(50)]
    nodes = [f'node {{ name: "x" op: "Placeholder" {single} }}']
    nodes += [f'node {{ name: "{name}" op: "Mystery" input: "x" }}' for name in names]
    nodes.append('node { name: "y" op: "AddN" ' + " ".join(f'input: "{name}"' for name in names) + " }")
    answer = confined("check", "\n".join(nodes).encode(), "--json", status=1)
    reasons = [op["reason"] for op in json.loads(answer)["operators"] if not op["compiles"]]
    assert len(reasons) == len(names)
    assert [reason.split("--inputs ")[-1].split(",") for reason in reasons if "avoided" in reason] == [names]
