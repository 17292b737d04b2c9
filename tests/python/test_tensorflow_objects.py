"""Compiling TensorFlow's and Keras's own objects."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import assert_close, run

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 4, 3)).astype(np.float32)
SPEC = tf.TensorSpec([None, 3])


def names(ports):
    return [port.name for port in ports]


def test_a_function_keeps_the_order_of_its_arguments_and_results():
    offset, weights = tf.constant(RANDOM.normal(size=(100, 3)), tf.float32), tf.Variable(Y.T)

    @tf.function(input_signature=[SPEC, SPEC])
    def function(second, First):
        return [(second - First) @ weights + tf.reduce_sum(offset) + index for index in range(11)]

    for model in (function, function.get_concrete_function()):
        session = tk.Session(tk.compile(model))
        assert names(session.inputs) == ["second", "First"]
        assert names(session.outputs) == [f"output_{index}" for index in range(11)]
        assert_close(session.run([X, tf.constant(Y)]).values(), [value.numpy() for value in function(X, Y)])


def test_a_graph_and_its_definition():
    concrete = tf.function(lambda x: tf.tanh(x)).get_concrete_function(SPEC)
    for model in (concrete.graph, concrete.graph.as_graph_def()):
        assert_close(run(model, [X]), [np.tanh(X)])


def test_shapes_stand_in_for_an_input_signature():
    @tf.function
    def pick(rows, index, scale=2.0):
        return {"row": tf.gather(rows, index) * scale, "count": tf.shape(rows)[0]}

    session = tk.Session(tk.compile(pick, shapes={"rows": ("n", 3), "index": tf.TensorSpec([], tf.int32)}))
    assert [port.shape for port in session.inputs] == [("n", 3), ()]
    results = session.run({"rows": X, "index": 1})
    assert (list(results), results["count"], results["row"].tolist()) == (["count", "row"], 4, (2 * X[1]).tolist())
    with pytest.raises(tk.Error, match=r"<Function pick>: it does not state its inputs; give shapes=\{'index'"):
        tk.compile(pick, shapes={"rows": (4, 3)})
    with pytest.raises(tk.Error, match="TensorFlow cannot trace it"):
        tk.compile(pick, shapes={"rows": (4, 3), "index": ()})


class Total(tf.Module):
    def __init__(self):
        self.total = tf.Variable([1.0, 2.0, 3.0])

    @tf.function(input_signature=[SPEC])
    def __call__(self, x):
        return self.total.assign_add(tf.reduce_sum(x, 0))

    @tf.function(input_signature=[SPEC])
    def scaled(self, x):
        return x * self.total


def test_a_module_s_variables_become_state_and_are_left_alone():
    module = Total()
    session = tk.Session(tk.compile(module))
    ours = [session.run([x])["output_0"] for x in (X, Y)]
    assert_close(ours, [module(x).numpy() for x in (X, Y)])


def test_a_loaded_saved_model(tmp_path):
    module = Total()
    tf.saved_model.save(module, tmp_path, {"serving_default": module.__call__, "scaled": module.scaled})
    loaded = tf.saved_model.load(tmp_path)
    expected = [module.scaled(X).numpy()]
    assert_close(run(loaded, {"x": X}, signature="scaled"), expected)
    assert_close(run(loaded.signatures["scaled"], {"x": X}), expected)
    assert_close(run(loaded.scaled, {"x": X}), expected)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(2)

    def call(self, features):
        return self.dense(features)


def test_keras_models():
    layers = keras.layers
    sequential = keras.Sequential([keras.Input((3,), name="row"), layers.Dense(5), layers.Dropout(0.5)])
    session = tk.Session(tk.compile(sequential))
    assert [(port.name, port.shape) for port in session.inputs] == [("row", ("row_0", 3))]
    assert_close(session.run([X]).values(), [sequential(X).numpy()])

    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
    functional = keras.Model({"b": b, "a": a}, {"sum": layers.Dense(2)(a - b), "b": layers.ReLU()(b)})
    library = tk.compile(functional, shapes={"a": ("n", 3), "b": ("n", 3)}, dims={"n": 4}, executor="static")
    results, expected = tk.Session(library).run({"a": X, "b": Y}), functional({"a": X, "b": Y})
    assert_close([results[key] for key in expected], [value.numpy() for value in expected.values()])

    subclassed = Subclassed()
    assert_close(run(subclassed, [X], shapes={"features": (None, 3)}), [subclassed(X).numpy()])


def test_complex_inputs_are_taken_as_pairs():
    function = tf.function(lambda z: tf.abs(z), input_signature=[tf.TensorSpec([4, 3], tf.complex64)])
    assert_close(run(function, [X + 1j * Y]), [np.hypot(X, Y)])


def test_objects_that_cannot_be_compiled():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)
    with pytest.raises(tk.UnsupportedError, match="it uses a lookup table"):
        tk.compile(tf.function(table.lookup).get_concrete_function(tf.TensorSpec([2], tf.int32)))
    with pytest.raises(tk.Error, match="this is not a model; give a GraphDef"):
        tk.compile(tf.constant(1))


@pytest.mark.parametrize("imports", ["tensorkiln as tk, tensorflow as tf", "tensorflow as tf, tensorkiln as tk"])
def test_either_order_of_importing(imports):
    script = f"""
import {imports}
double = tf.function(lambda x: 2 * x, input_signature=[tf.TensorSpec([2])])
assert tk.testing.compare(double, [[1.0, 2.0]])["output_0"].tolist() == [2, 4]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_files_compile_without_tensorflow(tmp_path):
    module = Total()
    tf.saved_model.save(module, tmp_path, module.scaled)
    script = f"""
import sys, tensorkiln as tk
tk.compile({str(tmp_path)!r})
assert not {{"tensorflow", "keras", "google.protobuf", "ai_edge_litert"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
