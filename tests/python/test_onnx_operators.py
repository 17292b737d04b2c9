"""ONNX's plain operators, where its own node tests do not go: older opsets, run-time shapes, odd values, bad input."""

import numpy as np
import pytest
from numpy import array as a

import tensorkiln as tk
from onnx_builder import GraphBuilder, assert_gives, assert_matches_onnxruntime, assert_matches_reference, single_node

NAN, INF = np.nan, np.inf
FAR = 2**63 - 1
open_or_fixed = pytest.mark.parametrize("open_axes", [False, True], ids=["fixed", "open"])


def numbers(*shape, dtype=np.float32):
    return (np.random.default_rng(len(shape)).normal(size=shape) * 3).astype(dtype)


def f(values):
    return np.asarray(values, np.float32)


def everything(g):
    """A model in which each node's results are outputs."""
    return g.model(*[name for node in g.nodes for name in node.output]), g.feeds


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12, 13])
def test_each_opset_has_its_own_meaning(opset):
    g = GraphBuilder(opset)
    x = g.input(numbers(2, 3, 1, 4))

    def moved(op, since, *, outputs=1, **lists):
        """The lists are attributes until they become inputs."""
        operands, attributes = (map(a, lists.values()), {}) if opset >= since else ((), lists)
        g.node(op, x, *operands, outputs=outputs, **attributes)

    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        g.node(op, x)
        g.node(op, x, axis=0)
    moved("Slice", 10, starts=[1, -3], ends=[FAR, -1], axes=[1, 3])
    moved("Pad", 11, pads=[0, 1, 2, -1, 0, 0, 1, 2])
    moved("Squeeze", 13, axes=[2])
    moved("Unsqueeze", 13, axes=[5, 0])
    moved("ReduceSum", 13, axes=[1, 3])
    moved("Split", 13, outputs=2, split=[1, 1])
    g.node("ReduceLogSumExp", x, axes=[1], keepdims=0)
    g.node("Clip", x, *([f(-1), f(2)] if opset >= 11 else []), **({} if opset >= 11 else {"min": -1.0, "max": 2.0}))
    g.node("TopK", x, *([a([2])] if opset >= 10 else []), outputs=2, axis=1, **({} if opset >= 10 else {"k": 2}))
    g.node("Dropout", x)
    if opset in (9, 10):
        g.node("Scatter", g.input(numbers(3, 2)), a([[2, 0]]), f([[7, 8]]))
    assert_matches_onnxruntime(*everything(g))


@open_or_fixed
def test_slices_and_pads(open_axes):
    g = GraphBuilder()
    x = g.input(numbers(3, 5), open_axes=open_axes)
    for start, end, step in [(1, FAR, 2), (-1, -FAR, -1), (-9, -FAR, -1), (9, 1, -2), (5, FAR, 1), (-2, 9, FAR)]:
        g.node("Slice", x, a([start]), a([end]), a([-1]), a([step]))
    g.node("Slice", x, g.input([-4]), g.input([FAR]), a([1]), g.input([2]))
    for mode in ("constant", "edge", "reflect", "wrap"):
        g.node("Pad", x, a([2, -1, 1, 2]), mode=mode)
        g.node("Pad", x, g.input([1, 2, -1, 0]), g.input(f(7)), mode=mode)
    g.node("CenterCropPad", x, a([6, 2]))
    g.node("Split", x, outputs=3, num_outputs=3, axis=1)
    g.node("Split", x, g.input([2, 0, 1]), outputs=3)
    g.node("Tile", x, g.input([2, 1]))
    g.node("Trilu", x, g.input(-1), upper=0)
    g.node("EyeLike", x, k=1)
    assert_matches_onnxruntime(*everything(g))


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_may_be_longer_than_its_axis(mode):
    x = numbers(1, 3)
    model, feeds = single_node("Pad", [x, a([2, 7, 1, 8])], constants=[1], mode=mode)
    assert_gives(model, feeds, [np.pad(x, [(2, 1), (7, 8)], mode)])


@open_or_fixed
def test_negative_indices_count_from_the_end(open_axes):
    g = GraphBuilder()
    x = g.input(numbers(4, 5), open_axes=open_axes)
    for indices in (-1, [[-1, -3, 0]], [-1, -3, -5], [[0, 1], [2, 3]], np.zeros(0, np.int64)):
        g.node("Gather", x, a(indices), axis=1)
    elements, pairs = (g.input(value, open_axes=[0] * open_axes) for value in ([[-1, 0], [2, -4]], [[-1, 0], [2, -5]]))
    g.node("Gather", x, elements)
    g.node("GatherElements", x, elements)
    g.node("GatherND", x, pairs)
    g.node("GatherND", x, g.input([[-1], [0], [-5], [2]]), batch_dims=1)
    g.node("ScatterElements", x, elements, numbers(2, 2), axis=1, reduction="add")
    g.node("ScatterND", x, pairs, numbers(2))
    g.node("OneHot", elements, a(3), f([-1, 5]), axis=1)
    assert_matches_onnxruntime(*everything(g))


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_an_index_out_of_range_fails_the_run(op):
    along_rows = {} if op.endswith("ND") else {"axis": 1}
    updates = {"ScatterElements": [numbers(1, 2)], "ScatterND": [numbers(1)]}.get(op, [])
    model, feeds = single_node(op, [numbers(3, 5), a([[1, 0]]), *updates], **along_rows)
    session = tk.Session(tk.compile(model.SerializeToString()))
    for index in (5, -6, 2**32, -FAR):
        with pytest.raises(tk.Error, match="index"):
            session.run({**feeds, "x2": a([[1, index]])})


def test_empty_tensors():
    g = GraphBuilder()
    empty = g.input(numbers(0, 8, 2))
    g.node("Reshape", empty, a([-1, 10]))
    turned = g.node("Reshape", empty, a([4, 2, -1]))
    g.node("Reshape", turned, a([0, 0, 4]), allowzero=1)
    shape = g.node("Shape", g.input(numbers(1, 2, 3, 4), open_axes=True))
    g.node("Concat", g.node("Slice", shape, a([4]), a([FAR])), shape, axis=0)
    g.node("MatMul", turned, numbers(0, 3))
    g.node("ReduceMax", turned, a([2]))
    g.node("Range", g.input(5), a(2), a(1))
    assert_matches_reference(*everything(g))


def test_nan_is_never_lost():
    g = GraphBuilder()
    values = np.resize(f([NAN, 1, -2, 3, -INF]), (7, 3))
    x, y = g.input(values), g.input(values[::-1].copy())
    for op in ("Relu", "Sign", "LeakyRelu", "HardSigmoid", "Softplus", "Elu"):
        g.node(op, x)
    for op in ("Max", "Min"):
        g.node(op, x, y)
        g.node("Reduce" + op, x, a([1]))
        g.node("Arg" + op, x, axis=1)
    g.node("Clip", x, f(-1), f(2))
    g.node("TopK", x, a([2]), outputs=2, largest=0)
    assert_matches_reference(*everything(g))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact(dtype):
    g = GraphBuilder(28)
    x, y = a([[1e30], [-7.3], [0], [INF], [5]], dtype), a([3, -0.1, INF, -INF, 0], dtype)
    operands = g.input(x), g.input(y)
    g.node("Mod", *operands, fmod=1)
    g.node("Mod", *operands)
    with np.errstate(invalid="ignore"):
        assert_gives(*everything(g), [np.fmod(x, y), np.mod(x, y)], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64, np.float16, np.float64])
def test_element_types(dtype):
    g = GraphBuilder()
    values = (np.arange(12).reshape(3, 4) * 5 % 7).astype(dtype)
    x = g.input(values)
    g.node("Gemm", x, x, values[:, 0], transB=1, alpha=2.0, beta=3.0)
    g.node("MatMul", values[:, 1], x)
    g.node("MatMul", x, values[1])
    g.node("Einsum", x, x, equation="ij,ik->jk")
    g.node("Clip", x, values[0, 3], values[0, 1])
    g.node("Where", g.node("Greater", x, values[0]), x, values[1])
    g.node("Pad", x, a([1, 0, 0, 1]), values[0, 1])
    g.node("TopK", x, a([2]), outputs=2, largest=0)
    g.node("CumSum", x, a(1), reverse=1)
    g.node("ScatterND", x, a([[1]]), values[:1], reduction="max")
    g.node("Pow", x, g.input(f(2)))
    g.node("Mod", x, values[0, 1])
    g.node("ReduceSum", x)
    g.node("Trilu", x)
    assert_matches_reference(*everything(g))


@open_or_fixed
def test_matrices_and_reductions(open_axes):
    g = GraphBuilder()
    x = g.input(numbers(2, 6, 6), open_axes=open_axes)
    labels = g.input([[0, 5, 2, 2, 1, 3], [4, 2, 0, 1, 1, 5]], open_axes=open_axes)
    g.node("Det", x)
    g.node("MatMul", x, numbers(3, 1, 6, 2))
    g.node("Gemm", g.node("Flatten", x, axis=2), numbers(12, 3), numbers(3), transA=1, alpha=0.5)
    g.node("ArgMin", x, axis=1, select_last_index=1)
    g.node("TopK", x, g.input([3]), outputs=2, axis=1, largest=0)
    g.node("SoftmaxCrossEntropyLoss", x, labels, np.abs(numbers(6)), ignore_index=2)
    g.node("Unique", labels, outputs=4)
    g.node("Unique", labels, outputs=4, axis=1)
    g.node("NonZero", labels)
    g.node("Compress", x, g.input([True, False, True]), axis=2)
    for op in ("ReduceMean", "ReduceL2", "ReduceLogSumExp"):
        g.node(op, x, a([0, -1]), keepdims=0)
    image = g.input(numbers(1, 8, 2, 4), open_axes=open_axes)
    g.node("DepthToSpace", image, blocksize=2, mode="CRD")
    g.node("SpaceToDepth", image, blocksize=2)
    assert_matches_onnxruntime(*everything(g))


def test_a_singular_matrix_has_the_determinant_zero():
    assert_gives(*single_node("Det", [f([[[0, 1], [0, 2]], [[0, 1], [1, 0]]])]), [f([0, -1])])


def test_a_shape_given_at_run_time_may_copy_and_infer():
    g = GraphBuilder()
    x = g.input(numbers(2, 3, 4), open_axes=True)
    g.node("Reshape", x, g.input([0, -1, 2]))
    g.node("Reshape", x, g.node("Concat", a([0]), g.input([0]), a([-1, 2]), axis=0))
    g.node("Expand", x, g.input([2, 1, 3, 1]))
    g.node("ConstantOfShape", g.input([2, 0, 1]), value=a([FAR]))
    g.node("Range", g.input(f(1)), g.input(f(-1)), g.input(f(-0.3)))
    assert_matches_onnxruntime(*everything(g))


def test_squeeze_refuses_to_change_its_rank_at_run_time():
    model, feeds = single_node("Squeeze", [numbers(2, 3)], open_axes=True)
    session = tk.Session(tk.compile(model.SerializeToString()))
    np.testing.assert_array_equal(session.run(feeds)["y2"], feeds["x1"])
    with pytest.raises(tk.Error, match="rank"):
        session.run([numbers(1, 3)])


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Gather", [a([0, 2])], {}, "index 2 is outside"),
        ("GatherElements", [a([[0, 0, 0, 0]])], {}, "do not fit"),
        ("GatherND", [a([0, 0, 0])], {}, "do not hold coordinates"),
        ("Reshape", [a([-1, -1])], {}, "cannot reshape"),
        ("Reshape", [a([2, 3, 0])], {}, "copies an axis"),
        ("Squeeze", [a([1])], {}, "extent 1"),
        ("Unsqueeze", [a([0, -4])], {}, "twice"),
        ("Expand", [a([2, 2])], {}, "do not broadcast"),
        ("Slice", [a([0]), a([1]), a([0]), a([0])], {}, "step is 0"),
        ("Slice", [a([0]), a([1, 1])], {}, "equally long"),
        ("Split", [a([1])], {}, "does not split"),
        ("Pad", [a([1, 1])], {}, "4 pads"),
        ("Pad", [a([1, 1, 1, 1])], {"mode": "mirror"}, "mirror"),
        ("Transpose", [], {"perm": [0, 0]}, "not an order"),
        ("PRelu", [numbers(4, 1, 1)], {}, "slope"),
        ("Det", [], {}, "not square"),
        ("TopK", [a([4])], {}, "largest 4"),
        ("Dropout", [f(0.5), a(True)], {}, "inference mode"),
        ("RandomUniformLike", [], {}, "random numbers.*--inputs"),
    ],
)
def test_bad_nodes_are_refused(op, operands, attributes, message):
    model, _ = single_node(op, [numbers(2, 3), *operands], constants=range(1, 5), **attributes)
    with pytest.raises(tk.Error, match=message):
        tk.compile(model.SerializeToString())


def test_a_float16_result_equals_its_rearranged_copy():
    g = GraphBuilder()
    x = g.node("Mul", *(g.input(numbers(6, 7, dtype=np.float16) + shift) for shift in (0.3, 0.7)))
    copy = g.node("Transpose", g.node("Transpose", x))
    model = g.model(*(g.node(op, x, copy) for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")))
    assert_matches_reference(model, g.feeds)
