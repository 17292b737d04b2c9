"""Composite operators, which compile as their decomposition, and StableHLO's own operators."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import assert_matches_litert
from tflite_builder import add_subgraph, options


def composite(m, subgraph, inputs, shapes=((2, 3),)):
    table = schema.StableHLOCompositeOptionsT()
    table.name, table.decompositionSubgraphIndex, table.version = "test.layer", subgraph, 1
    table.compositeAttributes = [0, 0, 1, 0, 0, 36, 1]  # An empty FlexBuffers map.
    outputs = [m.tensor(shape) for shape in shapes]
    m.operator("STABLEHLO_COMPOSITE", inputs, outputs, table)
    return outputs


def dense_layer(m):
    """Takes [2, 3] and its weights; gives the product, and its tanh plus a constant of the subgraph's own."""
    inner, index = add_subgraph(m)
    x, weights = inner.input(inner.floats(2, 3)), inner.input(inner.floats(3, 3))
    product = inner.op("FULLY_CONNECTED", [x, weights, -1], options("FullyConnected"), shape=(2, 3))
    bent = inner.op("ADD", [inner.op("TANH", [product], shape=(2, 3)), inner.floats(3)], options("Add"), shape=(2, 3))
    inner.graph.outputs = [product, bent]
    return index


def test_composites_nest_and_share_decompositions(m):
    dense = dense_layer(m)
    outer, index = add_subgraph(m)
    outer.graph.outputs = composite(outer, dense, [outer.input(m.floats(2, 3)), m.floats(3, 3)], [(2, 3)] * 2)[1:]
    product, bent = composite(m, dense, [m.input(m.floats(2, 3)), m.floats(3, 3)], [(2, 3)] * 2)
    assert_matches_litert(m, product, *composite(m, index, [bent]))


def test_a_composite_is_one_layer_to_the_user(m):
    composite(m, dense_layer(m), [m.input(m.floats(2, 3)), m.floats(3, 3)], [(2, 3)] * 2)
    assert [operator["op"] for operator in tk.check(m.build())["operators"]] == ["STABLEHLO_COMPOSITE"]


def chain(m, length, calls):
    """Each of `length` subgraphs calls the next `calls` times. The last gives its input back."""
    caller, x = m, m.input(m.floats(2, 3))
    for _ in range(length):
        callee, index = add_subgraph(m)
        for _ in range(calls):
            [x] = caller.graph.outputs = composite(caller, index, [x])
        caller, x = callee, callee.input(m.floats(2, 3))
    caller.graph.outputs = [x]
    return caller


def test_a_blocker_inside_is_reported_on_the_composite(m):
    inner = chain(m, 1, 2)
    inner.graph.outputs = [inner.op("Mystery", [0], result="odd")]
    message = (
        r"node 0 \(STABLEHLO_COMPOSITE 't1'\) and 1 more like it: in subgraph 1: node 0 \(Mystery 'odd'\): "
        "this custom operator is not supported"
    )
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())


@pytest.mark.parametrize("callee", [0, 1, 2])
def test_recursion_is_refused(m, callee):
    inner = chain(m, 2, 1)
    inner.graph.outputs = composite(inner, callee, [0])
    with pytest.raises(tk.Error, match=f"it calls subgraph {callee}, which it is part of"):
        tk.compile(m.build())


@pytest.mark.parametrize(("length", "calls"), [(1000, 1), (20, 8)])
def test_nesting_and_expansion_are_bounded(m, length, calls):
    chain(m, length, calls)
    with pytest.raises(tk.Error, match=r"nest more than 32 deep or expand to .*; export the model without composites"):
        tk.compile(m.build())


@pytest.mark.parametrize(
    ("subgraph", "dtypes", "outputs", "message"),
    [
        (7, ["float32"] * 2, 2, "it refers to subgraph 7, but there are 2"),
        (1, ["float32"], 2, "in subgraph 1: it takes 2 inputs, but is given 1"),
        (1, ["float32", "int32"], 2, "in subgraph 1: its input 't1' is float32, but is given int32"),
        (1, ["float32"] * 2, 1, "it has 1 output, but its decomposition has 2"),
    ],
)
def test_a_composite_must_fit_its_decomposition(m, subgraph, dtypes, outputs, message):
    dense_layer(m)
    composite(m, subgraph, [m.input(np.ones((3, 3), dtype)) for dtype in dtypes], [(3, 3)] * outputs)
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())


def test_a_variable_inside_is_refused(m):
    inner = chain(m, 1, 1)
    inner.graph.outputs = [inner.tensor((2, 3), name="kept")]
    inner.graph.tensors[-1].isVariable = True
    with pytest.raises(
        tk.Error, match="tensor 'kept' is a variable; export the model with its state in the main graph"
    ):
        tk.compile(m.build())


def test_arithmetic(m):
    def pair(dtype):
        return [m.input(m.floats(3, 7, low=-9, high=9).astype(dtype)) for _ in range(2)]

    names = ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"]
    outputs = [m.op(name, pair(dtype), dtype=dtype) for name in names for dtype in ("float32", "int8", "int32")]
    flags = [m.input(m.floats(3, 7) > 0) for _ in range(2)]
    outputs += [m.op("STABLEHLO_AND", pair("int32"), dtype="int32"), m.op("STABLEHLO_AND", flags, dtype="bool")]
    counts = np.arange(21, dtype=np.int32).reshape(3, 7)
    outputs.append(m.op("STABLEHLO_SHIFT_LEFT", [pair("int32")[0], m.input(counts)], dtype="int32"))
    assert_matches_litert(m, *outputs)


def test_what_only_the_specification_defines(m):
    p, q = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    flags = [m.input(p), m.input(q)]
    outputs = [m.op(name, flags, dtype="bool") for name in ("STABLEHLO_ADD", "STABLEHLO_MULTIPLY")]
    operands = [m.input(np.int8([1, 1, 1])), m.input(np.int8([7, 8, -1]))]
    outputs.append(m.op("STABLEHLO_SHIFT_LEFT", operands, dtype="int8"))
    assert_matches_litert(m, *outputs, expected=[p | q, p & q, np.int8([-128, 0, 0])])


def test_arithmetic_does_not_broadcast(m):
    m.op("STABLEHLO_ADD", [m.input(m.floats(2, 3)), m.floats(3)])
    with pytest.raises(tk.Error, match=r"its operands must have one type, but are float32\[2, 3\] and float32\[3\]"):
        tk.compile(m.build())


def gather(m, data, starts, offset, collapsed, indexed, vector_axis, sizes):
    table = options(
        "StablehloGather",
        offsetDims=offset,
        collapsedSliceDims=collapsed,
        startIndexMap=indexed,
        indexVectorDim=vector_axis,
        sliceSizes=sizes,
    )
    rank = len(offset) + starts.ndim - (vector_axis < starts.ndim)
    return m.op("STABLEHLO_GATHER", [m.input(data), m.input(starts)], table, dtype=data.dtype, shape=[1] * rank)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("starts_shape", "offset", "collapsed", "indexed", "vector_axis", "sizes"),
    [
        ((2, 3, 1), [2, 3], [0], [0], 2, [1, 4, 6]),
        ((2, 3, 2), [2, 3], [0], [1, 0], 2, [1, 2, 3]),
        ((2, 3, 4), [0, 2, 4], [], [2, 0, 1], 1, [2, 3, 2]),
        ((3, 7), [], [0, 1, 2], [0, 1, 2], 0, [1, 1, 1]),
        ((2,), [0, 1], [1], [2, 1], 0, [3, 1, 6]),
    ],
)
def test_gather_clamps_its_starts(m, index_type, starts_shape, offset, collapsed, indexed, vector_axis, sizes):
    starts = m.random.integers(0, 8, starts_shape).astype(index_type)
    gather(m, m.floats(5, 4, 6), starts, offset, collapsed, indexed, vector_axis, sizes)
    assert_matches_litert(m)


def test_gather_from_far_outside_with_no_axis_for_the_starts(m):
    """The specification allows that, though LiteRT crashes on it."""
    data = m.integers("int8", 5, 2)
    gather(m, data, np.int64([-1, -(2**40), 2**32 + 1, 2]), [1, 2], [], [0], 1, [2, 2])
    assert_matches_litert(m, expected=[np.stack([data[0:2], data[0:2], data[3:5], data[2:4]])])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": [1]}, "its slice_sizes needs one number for each of the 2 axes"),
        ({"sizes": [1, 5]}, "its slice of 5 does not fit in axis 1"),
        ({"sizes": [2, 4]}, "it collapses axis 0, whose slice is not 1 long"),
        ({"indexed": [2]}, r"its start_index_map \[2\] does not name distinct axes below 2"),
        ({"indexed": [0, 1]}, r"its indices \[3, 1\] do not hold 2 starts"),
        ({"collapsed": [0, 0]}, r"its collapsed_slice_dims \[0, 0\] does not name distinct axes below 2"),
        ({"offset": [0, 1]}, "its offset_dims must be 1 number in ascending order"),
        ({"offset": [2]}, r"its offset_dims \[2\] does not name distinct axes below 2"),
        ({"vector_axis": 3}, r"its index_vector_dim 3 does not suit its indices \[3, 1\]"),
    ],
)
def test_gather_with_options_that_disagree(m, change, message):
    valid = {"offset": [1], "collapsed": [0], "indexed": [0], "vector_axis": 1, "sizes": [1, 4]}
    gather(m, m.floats(5, 4), np.zeros((3, 1), np.int32), **valid | change)
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())


def pad(m, filler, low, high, interior):
    table = options("StablehloPad", edgePaddingLow=low, edgePaddingHigh=high, interiorPadding=interior)
    return m.op("STABLEHLO_PAD", [m.input(m.floats(3, 4)), filler], table)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "interior"), [([1, 0], [2, 3], [0, 0]), ([0, 2], [1, 0], [2, 1]), ([-1, 2], [1, -3], [1, 2])]
)
def test_pad(m, is_constant, low, high, interior):
    pad(m, np.float32(7) if is_constant else m.input(np.float32(7)), low, high, interior)
    assert_matches_litert(m)


def test_pad_cannot_cut_more_than_there_is(m):
    pad(m, np.float32(0), [0, -3], [0, -2], [0, 0])
    with pytest.raises(tk.Error, match="its negative padding cuts more than there is from axis 1"):
        tk.compile(m.build())
