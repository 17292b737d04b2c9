"""tensorkiln.testing.compare."""

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.testing import compare
from tflite_builder import options, small_network

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 3)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(3, 3)).astype(np.float32)


class Layers(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(WEIGHTS)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, x):
        return {"y": tf.matmul(tf.nn.softmax(x @ self.weights, name="hidden"), self.weights, name="last")}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(Layers(), folder)
    return folder


@pytest.mark.parametrize("executor", [None, "static", "dynamic"])
def test_agreement_returns_the_outputs(saved, executor):
    np.testing.assert_allclose(compare(saved, {"x": X}, executor=executor)["y"], Layers()(X)["y"], atol=1e-5)


def test_each_kind_of_model(tmp_path):
    untraced = tf.function(lambda x, count: tf.tile(x, [count, 1]))
    assert compare(untraced, [X, np.int32(2)])["output_0"].shape == (8, 3)
    unranked = tf.function(lambda b, a: b - a).get_concrete_function(tf.TensorSpec(None), tf.TensorSpec(None))
    for model in (unranked, unranked.graph.as_graph_def()):
        np.testing.assert_array_equal(*compare(model, [X, X[0]]).values(), X - X[0])
    assert compare(Layers(), X)["y"].shape == (4, 3)
    with tf.Graph().as_default() as graph:
        tf.negative(tf.exp(tf.compat.v1.placeholder(tf.float32, name="x"), name="middle"), name="y")
    (tmp_path / "graph.pbtxt").write_text(str(graph.as_graph_def()))
    for model in (graph.as_graph_def(), tmp_path / "graph.pbtxt"):
        np.testing.assert_allclose(compare(model, [X], executor="static")["y"], -np.exp(X), atol=1e-5)
        np.testing.assert_array_equal(compare(model, {"middle": X}, outputs=["y"])["y"], -X)


def test_outputs_may_lie_inside_a_call(saved):
    np.testing.assert_allclose(compare(saved, X, outputs=["hidden"])["hidden"].sum(1), 1, atol=1e-5)


def test_tflite_models_run_in_litert():
    m = small_network()
    assert list(compare(m.build(), m.feeds)) == ["scores"]
    assert compare(m.build(), {"image": m.floats(2, 5, 7, 3)}, outputs=["mean"])["mean"].shape == (2, 6)
    with pytest.raises(AssertionError, match=r"'scores' differs from the expected array: its shape is \[1, 4\], not"):
        compare(m.build(), m.feeds, np.zeros(4))


def test_a_wrong_expectation_names_the_output_and_its_layer(saved):
    expected = Layers()(X)["y"].numpy()
    compare(saved, X, {"y": expected})
    expected[2, 1] += 1e-3
    compare(saved, X, [expected], atol=2e-3)
    with pytest.raises(AssertionError) as failure:
        compare(saved, X, [expected])
    failure.match(r"output 'y' differs from the expected array: 1 of 12 elements are off .*; at \[2, 1\]")
    failure.match(r"first layer that differs is .*MatMul '.*last'.*; no layer before it differs from TensorFlow's")
    with pytest.raises(tk.Error, match=r"expected has the names \['z'\], but the outputs are \['y'\]"):
        compare(saved, X, {"z": expected})


def test_the_first_layer_that_differs_from_tensorflow_s(tmp_path):
    # The order of a long sum's terms decides its rounding, and the layers after this one magnify that.
    @tf.function(input_signature=[tf.TensorSpec([None, 4000])])
    def chaotic(x):
        return tf.nn.softmax(tf.sin(tf.reduce_sum(tf.transpose(x), 0, name="long_sum") * 1000))

    module = tf.Module()
    module.chaotic = chaotic
    tf.saved_model.save(module, tmp_path)
    with pytest.raises(AssertionError, match=r"'output_0' differs from TensorFlow: .*\n.* is .*long_sum.*: against"):
        compare(tmp_path, RANDOM.uniform(size=(16, 4000)).astype(np.float32), atol=1e-9)


def test_the_first_layer_that_differs_from_litert_s(m):
    # Compiled code flushes denormal numbers to zero, which the division then magnifies.
    tiny = m.op("MUL", [m.input(np.float32([[1e-20, 2e-20]])), np.float32([1e-20])], options("Mul"), result="tiny")
    m.op("SOFTMAX", [m.op("LOG", [tiny], result="log")], options("Softmax", beta=1), result="shares")
    with pytest.raises(AssertionError, match=r"'shares' differs from LiteRT: .*\n.* is .*LOG 'log'.*: against"):
        compare(m.build(), m.feeds)
