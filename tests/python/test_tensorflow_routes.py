"""Small functions and Keras models, by each route to the compiler and on each executor that can run them."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorflow_graphs import (
    assert_runs_like,
    assert_same,
    floats,
    frozen,
    graph_def_of,
    rng,
    save,
    session_of,
    spec,
    trace,
)

MATRIX = np.array([[2, 3], [-4, 0.5]], np.float32)


def halves(combine):
    return lambda x: combine(*tf.split(x, 2, axis=1))


STRAIGHT = {
    "add_one_to_scalar": (lambda x: x + 1, ()),
    "add_one": (lambda x: x + 1, (2, 2)),
    "add": (lambda x: x + MATRIX, (2, 2)),
    "subtract": (lambda x: x - MATRIX, (2, 2)),
    "multiply": (lambda x: x * MATRIX, (2, 2)),
    "divide": (lambda x: x / MATRIX, (2, 2)),
    "strided_slice": (lambda x: tf.strided_slice(x, [1, 0, 0], [2, 1, 3], [1, 1, 1]), (3, 2, 3)),
    "shape": (lambda x: x + tf.ones_like(tf.raw_ops.Shape(input=x), tf.float32), (3, 2, 3)),
    "pack": (lambda x: tf.raw_ops.Pack(values=[x, x], axis=0), (2, 3)),
    "split_and_pack": (lambda x: tf.stack(tf.split(x, 3, axis=1), axis=1), (1, 30)),
    "split_and_concat": (lambda x: tf.concat(tf.split(x, 3, axis=1)[::-1], tf.add(1, 0)), (1, 30)),
    "maximum": (halves(tf.maximum), (1, 30)),
    "less": (halves(tf.less), (1, 30)),
    "equal": (halves(lambda a, b: tf.equal(tf.round(a), tf.round(b))), (1, 30)),
    "floor_mod": (halves(tf.math.floormod), (1, 30)),
    "cast": (lambda x: tf.cast(x * 9, tf.int32), (1, 30)),
    "expand_dims": (lambda x: tf.expand_dims(x, 2), (1, 30)),
    "transpose": (lambda x: tf.transpose(tf.expand_dims(x, 2), (0, 2, 1)), (1, 30)),
    "reshape": (lambda x: tf.reshape(x, (1, 2, 15)), (1, 30)),
    "tanh": (tf.tanh, (1, 30)),
    "sigmoid": (tf.sigmoid, (1, 30)),
    "relu": (tf.nn.relu, (1, 30)),
    "floor": (lambda x: tf.floor(x * 9), (1, 30)),
}


def signature_graph(folder):
    """The reloaded signature, whose body sits behind a call."""
    return graph_def_of(tf.saved_model.load(str(folder)).signatures["serving_default"])


def check_routes(folder, function, input_spec, inputs, executors=("dynamic",)):
    concrete = trace(lambda x: function(x), input_spec)
    feeds = [[x] for x in inputs]
    for executor in executors:
        assert_runs_like(session_of(concrete, executor=executor), concrete, *feeds)
    save(folder, lambda x: function(x), input_spec)
    for model in (signature_graph(folder), folder):
        assert_runs_like(tk.Session(tk.compile(model, executor="dynamic")), concrete, *feeds)


@pytest.mark.parametrize("name", STRAIGHT)
def test_straight_function(tmp_path, name):
    function, shape = STRAIGHT[name]
    check_routes(tmp_path, function, spec(*shape), [floats(*shape)], ("static", "dynamic"))


def test_two_outputs(tmp_path):
    x = floats(2, 2)
    names = ["Identity:output:0", "Identity_1:output:0"]
    graph = graph_def_of(trace(lambda x: (x, 2 * x), spec(2, 2)))
    for executor in ("static", "dynamic"):
        results = tk.Session(tk.compile(graph, outputs=names, executor=executor)).run([x])
        assert list(results) == names
        assert_same(results, [x, 2 * x])
    graph = signature_graph(save(tmp_path, lambda x: (x, 2 * x), spec(2, 2)))
    assert_same(tk.Session(tk.compile(graph, outputs=names[:1], executor="dynamic")).run([x]), [x])


@pytest.mark.parametrize("condition", [True, False])
def test_constant_if(tmp_path, condition):
    double, triple = tf.function(lambda x: 2 * x), tf.function(lambda x: 3 * x)

    def function(x):
        return tf.raw_ops.If(
            cond=condition,
            input=[x],
            Tout=[tf.float32],
            then_branch=double.get_concrete_function(x),
            else_branch=triple.get_concrete_function(x),
        )

    check_routes(tmp_path, function, spec(2, 2), [floats(2, 2)])


def test_while_with_one_variable(tmp_path):
    def function(x):
        return tf.while_loop(lambda i: i < x, lambda i: [i + 2], [3.0])

    check_routes(tmp_path, function, spec(1), [np.float32([6]), floats(1), floats(1) + 40])


def test_while_with_two_variables(tmp_path):
    def function(x):
        return tf.while_loop(lambda i, j: i + j < x, lambda i, j: [i + 2, j + 3], [3.0, 5.0])

    check_routes(tmp_path, function, spec(1), [np.float32([20]), floats(1), floats(1) + 70])


def write_and_read(x, shape):
    items = tf.raw_ops.TensorListReserve(element_shape=shape, num_elements=2, element_dtype=tf.float32)
    for index in range(2):
        items = tf.raw_ops.TensorListSetItem(input_handle=items, index=index, item=x[index])
    return tf.raw_ops.TensorListGetItem(input_handle=items, index=0, element_shape=shape, element_dtype=tf.float32)


def unstack_and_stack(x, shape):
    items = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=shape)
    return tf.raw_ops.TensorListStack(input_handle=items, element_shape=shape, element_dtype=tf.float32)


def stack_one(x, shape):
    items = tf.raw_ops.TensorListReserve(element_shape=shape, num_elements=1, element_dtype=tf.float32)
    items = tf.raw_ops.TensorListSetItem(input_handle=items, index=0, item=x[0])
    x = tf.raw_ops.TensorListStack(input_handle=items, element_shape=shape, element_dtype=tf.float32, num_elements=1)
    return tf.raw_ops.Unpack(value=x, num=1, axis=0)[0]


@pytest.mark.parametrize(
    ("function", "shape"),
    [(f, shape) for f in (write_and_read, unstack_and_stack) for shape in [(2, 3), (2, 3, 4)]]
    + [(stack_one, (1, 3, 4))],
)
def test_list(tmp_path, function, shape):
    def both(x):
        return [function(x, element) for element in (shape[1:], [-1] * len(shape[1:]))]

    check_routes(tmp_path, both, spec(*shape), [floats(*shape)])


@pytest.mark.parametrize("shape", [(100,), (3, 100)])
def test_bincount(tmp_path, shape):
    def function(x):
        weights = tf.sin(tf.cast(x, tf.float32) + tf.range(100.0))
        variants = [{}, {"binary_output": True}, {"weights": weights}]
        return [
            tf.math.bincount(x, minlength=20, maxlength=20, axis=axis, **variant)
            for axis in (None, 0, -1)
            for variant in variants
        ]

    values = rng.integers(0, 20, shape, np.int32)
    check_routes(tmp_path, function, spec(*[None] * len(shape), dtype=tf.int32), [values])


class Restack(keras.layers.Layer):
    def call(self, x):
        return tf.TensorArray(tf.float32, size=3, infer_shape=False, element_shape=x.shape[1:]).unstack(x).stack()


class FirstRow(keras.layers.Layer):
    def call(self, x):
        rows = tf.TensorArray(tf.float32, size=3, infer_shape=False, element_shape=x.shape[1:])
        for index in range(3):
            rows = rows.write(index, x[index])
        return rows.read(0)


layers = keras.layers
KERAS = {
    "dense": (lambda: [layers.Flatten(), layers.Dense(128)], (1, 28, 28)),
    "two_dense": (lambda: [layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(10)], (1, 28, 28)),
    "convolution": (lambda: [layers.Conv2D(16, 3)], (1, 32, 32, 3)),
    "pool": (lambda: [layers.MaxPool2D(2)], (1, 32, 32, 3)),
    "pool_and_normalization": (lambda: [layers.MaxPool2D(2), layers.BatchNormalization()], (1, 32, 32, 3)),
    "array_stack": (lambda: [Restack()], (3, 32)),
    "array_read": (lambda: [FirstRow()], (3, 32)),
}


@pytest.mark.parametrize("name", KERAS)
def test_keras_model(tmp_path, name):
    make_layers, shape = KERAS[name]
    model = keras.Sequential([keras.Input(batch_shape=shape), *make_layers()])
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(floats(*weight.shape) / 2 + 1)
    x = rng.random(shape, np.float32)
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    for source in (graph_def_of(frozen(loaded.signatures["serving_default"])), tmp_path):
        assert_runs_like(tk.Session(tk.compile(source, executor="dynamic")), model, [x])
