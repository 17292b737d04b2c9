"""The ways in which a TFLite file can store weights and name things."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import assert_close, assert_matches_litert, litert, run
from tflite_builder import VALID, ModelBuilder, options, small_network

POINTWISE = options("Conv2D", padding=VALID, strideH=1, strideW=1)


def test_float16_weights_widen_exactly():
    weights = np.float16([65504, 2**-24, -0.1, 1 / 3]).reshape(4, 1, 1, 1)
    results = []
    for widened_by_model in (True, False):
        m = ModelBuilder()
        stored = m.op("DEQUANTIZE", [weights]) if widened_by_model else weights.astype(np.float32)
        m.op("CONV_2D", [m.input(m.floats(1, 3, 3, 1)), stored, np.zeros(4, np.float32)], POINTWISE)
        library = tk.compile(m.build())
        assert len(library.summary["launches"]) == 1
        results += tk.Session(library).run(m.feeds).values()
    np.testing.assert_array_equal(*results)


def sparse_constant(m, dense, order, compressed, blocks, index_kind):
    """Stores `dense` with its axes in `order`, the levels in `compressed` as CSR, and `blocks` from axis to size."""
    split = [part for axis, n in enumerate(dense.shape) for part in (n // blocks.get(axis, 1), blocks.get(axis, 1))]
    axes = [2 * axis for axis in range(dense.ndim)] + [2 * axis + 1 for axis in blocks]
    tree = dense.reshape(split).transpose(axes + [a for a in range(len(split)) if a not in axes])
    nodes = [tree.reshape(tree.shape[: len(axes)]).transpose(order)]

    def vector(values):
        stored = getattr(schema, f"{index_kind}T")()
        stored.values = [int(value) for value in values]
        return getattr(schema.SparseIndexVector, index_kind), stored

    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = order, list(blocks), []
    for depth in range(len(order)):
        level = schema.DimensionMetadataT()
        kept = [[i for i, child in enumerate(node) if depth not in compressed or child.any()] for node in nodes]
        if depth in compressed:
            level.format = schema.DimensionType.SPARSE_CSR
            level.arraySegmentsType, level.arraySegments = vector(np.cumsum([0, *map(len, kept)]))
            level.arrayIndicesType, level.arrayIndices = vector(np.concatenate(kept))
        else:
            level.denseSize = len(nodes[0])
        sparsity.dimMetadata.append(level)
        nodes = [node[i] for node, indices in zip(nodes, kept, strict=True) for i in indices]
    tensor = m.constant(np.array(nodes), dense.shape)
    m.graph.tensors[tensor].sparsity = sparsity
    return tensor


@pytest.mark.parametrize(
    ("order", "compressed", "blocks", "index_kind"),
    [
        ([0, 1, 2, 3], {3}, {}, "Uint8Vector"),
        ([3, 1, 2, 0], {0, 3}, {}, "Uint16Vector"),
        ([0, 1, 2, 3, 4], {3}, {3: 4}, "Int32Vector"),
        ([0, 1, 2, 3, 4, 5], {3}, {0: 2, 3: 4}, "Int32Vector"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_sparse_weights(m, order, compressed, blocks, index_kind, dtype):
    dense = (m.floats(16, 1, 1, 24) * (m.floats(16, 1, 1, 24) > 0.7)).astype(dtype)
    weights = m.op("DENSIFY", [sparse_constant(m, dense, order, compressed, blocks, index_kind)], dtype=dtype)
    weights = m.op("DEQUANTIZE", [weights]) if dtype == "float16" else weights
    m.op("CONV_2D", [m.input(m.floats(1, 2, 2, 24)), weights, np.zeros(16, np.float32)], POINTWISE)
    assert_matches_litert(m, expected=[m.feeds[0] @ dense.reshape(16, 24).T.astype(np.float32)])
    assert_matches_litert(m)


def test_a_sparse_index_outside_its_axis_is_refused(m):
    tensor = sparse_constant(m, np.eye(3, dtype=np.float32), [0, 1], {1}, {}, "Int32Vector")
    m.graph.tensors[tensor].sparsity.dimMetadata[1].arrayIndices.values[2] = 3
    m.op("DENSIFY", [tensor])
    with pytest.raises(
        tk.Error, match=r"node 0 \(DENSIFY 't1'\): tensor 't0': the sparse index 3 is outside an axis of 3"
    ):
        tk.compile(m.build())


@pytest.mark.parametrize(("short", "long", "name"), [(41, 0, "SUB"), (0, 41, "SUB"), (127, 128, "CUMSUM")])
def test_the_larger_opcode_field_counts(m, short, long, name):
    m.op("ADD", [m.input(m.floats(2)), m.floats(2) if name == "SUB" else np.int32(0)])
    m.model.operatorCodes[0].deprecatedBuiltinCode, m.model.operatorCodes[0].builtinCode = short, long
    assert tk.check(m.build())["operators"][0]["op"] == name


def test_every_builtin_has_litert_s_name(m):
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper() and name != "CUSTOM"]
    x = m.op("Unknown", [m.input(m.floats(1))])
    report = tk.check(m.build(*(m.op(name, [x]) for name in names)))
    assert [operator["op"] for operator in report["operators"][1:]] == names


def test_a_buffer_may_lie_beyond_the_flatbuffer(m):
    addend = m.floats(5)
    m.op("ADD", [m.input(m.floats(5)), addend], options("Add"))
    buffer = m.model.buffers[1]
    buffer.data, buffer.offset, buffer.size = None, 4097, addend.nbytes
    assert_close(run(m.build().ljust(4097, b"\0") + addend.tobytes(), m.feeds), [m.feeds[0] + addend])


def test_operators_may_be_stored_in_any_order():
    m = small_network()
    expected = litert(m.build(), m.feeds)
    m.graph.operators.reverse()
    assert_close(run(m.build(), m.feeds), expected)


def test_outputs_may_be_inputs_constants_and_repeats(m):
    x = m.input(m.floats(3), "x")
    y = m.op("NEG", [x], result="")
    results = tk.Session(tk.compile(m.build(y, x, m.constant(np.float32([7])), y))).run(m.feeds)
    assert list(results) == ["tensor_1", "x", "t2", "tensor_1_2"]
    assert_close(results.values(), [-m.feeds[0], m.feeds[0], np.float32([7]), -m.feeds[0]])


def add_signature(m, key, subgraph, inputs, outputs):
    def keyed(tensors):
        entries = [schema.TensorMapT() for _ in tensors]
        for entry, (name, index) in zip(entries, tensors.items(), strict=True):
            entry.name, entry.tensorIndex = name, index
        return entries

    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = key, subgraph
    signature.inputs, signature.outputs = keyed(inputs), keyed(outputs)
    m.model.signatureDefs = [*(m.model.signatureDefs or []), signature]


def test_signatures(m):
    negated = m.op("NEG", [m.input(np.float32([1, -2]), "serving_x:0")])
    other = ModelBuilder()
    other.op("NEG", [other.op("NEG", [other.input(np.float32([5]), "other_x:0")])])
    other.build()
    m.model.subgraphs.append(other.graph)
    m.model.operatorCodes *= 2
    add_signature(m, "serving_default", 0, {"x": 0}, {"y": negated})
    add_signature(m, "twice", 1, {"x": 0}, {"y": 2})

    session = tk.Session(tk.compile(m.build()))
    assert (
        session.run({"x": m.feeds[0]})["t1"].tolist()
        == session.run({"serving_x:0": m.feeds[0]})["t1"].tolist()
        == [-1, 2]
    )
    assert run(m.build(), {"x": np.float32([5, 6, 7])}, signature="twice", shapes={"x": [3]})[0].tolist() == [5, 6, 7]
    with pytest.raises(tk.Error, match="there is no signature 'thrice'; choose from 'serving_default', 'twice'"):
        tk.compile(m.build(), signature="thrice")
