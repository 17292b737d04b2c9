"""Choosing signatures, inputs and outputs, and what is said of graphs that cannot be compiled."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import kiln
from tensorflow_graphs import Graph1, assert_same, floats, frozen, graph_def_of, placeholder, save, spec, trace, v1


def names(ports):
    return [port.name for port in ports]


@pytest.fixture(scope="module")
def two_signatures(tmp_path_factory):
    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="right"), tf.TensorSpec([2], name="left")])
    def serve(right, left):
        hidden = tf.multiply(right, left, name="hidden")
        return {"sum": hidden + 1, "difference": right - left}

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
    def negate(x):
        return -x

    folder = tmp_path_factory.mktemp("signatures")
    tf.saved_model.save(tf.Module(), str(folder), signatures={"serving_default": serve, "negate": negate})
    return folder


def test_signatures_have_sorted_keys(two_signatures):
    session = tk.Session(tk.compile(two_signatures))
    assert (names(session.inputs), names(session.outputs)) == (["left", "right"], ["difference", "sum"])
    left, right = floats(2), floats(3, 2)
    assert_same(session.run([left, right]), [right - left, right * left + 1])
    assert_same(tk.Session(tk.compile(two_signatures, signature="negate")).run({"x": left}), [-left])
    fixed = tk.Session(tk.compile(two_signatures, dims={"right_0": 3}, outputs=["sum"], executor="static"))
    assert_same(fixed.run([left, right]), [right * left + 1])


def test_cuts_inside_a_call(two_signatures):
    left, right = floats(2), floats(3, 2)
    assert_same(tk.Session(tk.compile(two_signatures, outputs=["hidden"])).run([left, right]), [right * left])
    assert_same(tk.Session(tk.compile(two_signatures, inputs=["hidden"], outputs=["sum"])).run([right]), [right + 1])


def test_a_failed_run_gives_short_names_and_its_own_numbers(tmp_path):
    inner = tf.function(lambda x, y: tf.add(x[1:], y, name="join"))

    @tf.function(input_signature=[tf.TensorSpec([None], name="x"), tf.TensorSpec([None], name="y")])
    def serve(x, y):
        return inner(x, y), tf.reshape(x[x > 0], [2], name="pair")

    tf.saved_model.save(tf.Module(), str(tmp_path), signatures=serve)
    session = tk.Session(tk.compile(tmp_path))
    message = "(AddV2 'join'): the shapes [4] and [2] do not broadcast; check the inputs ('x' is [5], 'y' is [2])"
    with pytest.raises(tk.Error, match=re.escape(message)):
        session.run([floats(5), floats(2)])
    with pytest.raises(tk.Error, match=re.escape("(Reshape 'pair'): cannot reshape [?] to [2]")):
        session.run([[1, 1, 1], [1, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "negat"}, "there is no signature 'negat'.*'negate'"),
        ({"outputs": ["hiden"]}, "there is no node 'hiden'; the nearest are 'hidden'"),
        ({"outputs": ["summ"]}, "there is no node 'summ'.*'sum'"),
        ({"inputs": ["serving_default_lefft"]}, "there is no node .*'serving_default_left'"),
        ({"outputs": ["hidden:3"]}, "hidden'\\): it has no result 3"),
        ({"inputs": ["left"]}, "serving_default_right.*add it to --inputs"),
        ({"inputs": ["left", "serving_default_left"]}, "listed twice"),
        ({"shapes": {"rigth": (1, 2)}}, "'rigth', which is not an input.*'right'"),
        ({"shapes": {"right": (2,)}}, "as many axes as the model's"),
        ({"dims": {"batch": 1}}, "no input has a dimension named 'batch'.*'right_0'"),
    ],
)
def test_bad_selection(two_signatures, options, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(two_signatures, **options)


def test_default_outputs_leave_out_the_upkeep():
    def build():
        x = placeholder("x", 4)
        weights = v1.Variable(floats(4), use_resource=False)
        v1.summary.histogram("weights", weights)
        v1.train.Saver()
        return tf.split(x * weights, 2, name="halves"), tf.reduce_sum(x, name="total")

    session = tk.Session(tk.compile(Graph1(build).content))
    assert (names(session.inputs), names(session.outputs)) == (["x"], ["halves", "halves:1", "total"])


def test_unused_argument_stays_an_input_but_what_freezing_leaves_does_not():
    weights = tf.Variable(floats(2))

    def function(x, unused):
        return tf.while_loop(lambda v: v[0] < 9, lambda v: [v + weights * weights + 1], [x])

    graph = graph_def_of(frozen(trace(function, spec(2), spec(3))))
    assert names(tk.Session(tk.compile(graph)).inputs) == ["x", "unused"]


def test_unknown_rank_comes_from_the_consumers():
    def build():
        x = v1.placeholder(tf.float32, None, "x")
        return tf.nn.conv2d(tf.expand_dims(tf.nn.relu(x) - 0.5, 0), floats(3, 3, 2, 2), 1, "SAME")

    Graph1(build).check({"x": floats(4, 5, 2)}, {"x": floats(3, 2, 2)})
    graph = Graph1(lambda: v1.placeholder(tf.float32, None, "x") + 1)
    with pytest.raises(tk.Error, match="--shape x="):
        graph.compile()
    graph.check({"x": floats(2, 3)}, shapes={"x:0": (2, 3)})


def test_cut_infers_its_type():
    def build():
        counts = tf.cast(tf.concat([placeholder("x", None, 2)] * 2, 1), tf.int64)
        return tf.identity(counts, "cut") * 2

    session = Graph1(build).check({"cut": np.arange(8).reshape(2, 4)}, inputs=["cut"])
    assert (session.inputs[0].dtype, session.inputs[0].shape[1]) == (np.int64, 4)


def test_decoder_is_refused_with_the_cut_that_avoids_it(tmp_path):
    def function(content, scale):
        with tf.control_dependencies([tf.debugging.assert_positive(tf.strings.length(content))]):
            return tf.cast(tf.io.decode_jpeg(content, channels=3), tf.float32) * scale

    graph = Graph1(lambda: function(placeholder("content", dtype=tf.string), placeholder("scale")))
    save(tmp_path, function, spec(dtype=tf.string), spec())
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    for compile_model in (graph.compile, lambda **options: tk.compile(tmp_path, **options)):
        with pytest.raises(tk.UnsupportedError, match="DecodeJpeg") as refusal:
            compile_model()
        cut = re.search(r"avoided by --inputs (\S+)", str(refusal.value))[1].split(",")
        assert cut[0] == "scale"
        assert_same(tk.Session(compile_model(inputs=cut)).run([np.float32(2), image]), [image * np.float32(2)])


def test_all_blockers_are_reported_at_once(tmp_path):
    def function(x):
        root = tf.linalg.cholesky(x)
        return tf.cond(root[0, 0] > 0, lambda: tf.linalg.inv(root), lambda: x + tf.random.normal([2, 2]))

    (tmp_path / "g.pb").write_bytes(graph_def_of(trace(function, spec(2, 2))).SerializeToString())
    report = kiln("check", tmp_path / "g.pb", status=1)
    for operator in ("Cholesky", "MatrixInverse", "RandomStandardNormal"):
        assert operator in report


def find(nodes, op):
    return next(node for node in nodes if node.op == op)


def call_itself(graph):
    function = next(f for f in graph.library.function if any(node.op == "PartitionedCall" for node in f.node_def))
    find(function.node_def, "PartitionedCall").attr["f"].func.name = function.signature.name


def make_cycle(graph):
    find(graph.node, "Neg").input[0] = "Identity"


def dangle(graph):
    find(graph.node, "Neg").input[0] = "absent"


def add_argument(graph):
    find(graph.node, "PartitionedCall").input.append("x")


def add_attribute(graph):
    find(graph.node, "Identity").attr["novel"].i = 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (call_itself, "is recursive"),
        (make_cycle, "the graph has a cycle"),
        (dangle, "Neg.*'absent', which does not exist"),
        (add_argument, "takes 1 argument, but is given 2"),
        (add_attribute, "novel"),
        (lambda graph: graph.ClearField("library"), "which the graph's library lacks"),
        (lambda graph: graph.node.append(graph.node[0]), "two nodes are named 'x'"),
    ],
)
def test_damaged_graph(damage, message):
    inner = tf.function(lambda x: x + 1)
    outer = tf.function(lambda x: inner(x))
    graph = graph_def_of(trace(lambda x: outer(-x), spec(2)))
    damage(graph)
    with pytest.raises(tk.Error, match=message):
        tk.compile(graph, outputs=["Identity"])


def test_tensor_inside_a_loop_is_no_output():
    graph = Graph1(lambda: v1.while_loop(lambda x: x < 9, lambda x: tf.add(x, 2, "next"), [placeholder("x")]))
    with pytest.raises(tk.Error, match="inside a loop"):
        tk.compile(graph.content, outputs=["while/next"])


def test_long_chain_needs_no_deep_stack():
    graph = graph_def_of(trace(lambda x: -x, spec(2)))
    for index in range(100_000):
        graph.node.add(name=f"n{index}", op="Identity", input=[f"n{index - 1}" if index else "Identity"])
    x = floats(2)
    assert_same(tk.Session(tk.compile(graph)).run([x]), [-x])
