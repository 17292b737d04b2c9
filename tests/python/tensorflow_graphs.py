"""The routes by which a TensorFlow model reaches the compiler, and comparison with what TensorFlow computes."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tensorkiln as tk

v1 = tf.compat.v1
rng = np.random.default_rng(4)


def floats(*shape):
    return np.asarray(rng.uniform(-1, 1, shape), np.float32)


def ints(*values):
    return np.array(values[0] if len(values) == 1 else values, np.int32)


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


def trace(function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def graph_def_of(concrete):
    return concrete.graph.as_graph_def(add_shapes=True)


def frozen(concrete):
    """Freezing also turns If and While into TensorFlow 1's Switch and Merge nodes."""
    return convert_variables_to_constants_v2(concrete)


def save(folder, function, *specs, tracks=None):
    module = tf.Module()
    module.tracks = tracks
    module.function = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.function)
    return folder


def session_of(concrete, **options):
    """By way of the function's GraphDef."""
    inputs = [tensor.name for tensor in concrete.inputs]
    outputs = [tensor.name for tensor in concrete.outputs]
    content = graph_def_of(concrete).SerializeToString()
    return tk.Session(tk.compile(content, inputs=inputs, outputs=outputs, **options))


def assert_same(results, expected):
    for ours, theirs in zip(results.values(), map(np.asarray, tf.nest.flatten(expected)), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-5)


def assert_runs_like(session, function, *feeds):
    """Each feed is a list of inputs. They go through the session in turn."""
    for feed in feeds:
        assert_same(session.run(list(feed)), function(*map(tf.constant, feed)))


def check(function, specs, *feeds, **options):
    """Compares both spellings of the function's control flow with TensorFlow."""
    concrete = trace(function, *specs)
    for spelling in (concrete, frozen(concrete)):
        assert_runs_like(session_of(spelling, **options), concrete, *feeds)


class Graph1:
    """A graph as TensorFlow 1 builds it, with reference variables, tensor arrays, and Switch and Merge nodes."""

    def __init__(self, build):
        was_enabled = v1.control_flow_v2_enabled()
        v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as self.graph:
                self.outputs = tf.nest.flatten(build())
                self.initializer = v1.global_variables_initializer()
        finally:
            if was_enabled:
                v1.enable_control_flow_v2()
        self.content = self.graph.as_graph_def().SerializeToString()

    def compile(self, **options):
        return tk.compile(self.content, outputs=[tensor.name for tensor in self.outputs], **options)

    def check(self, *feeds, **options):
        """Each feed maps placeholders' names to values."""
        ours = tk.Session(self.compile(**options))
        with v1.Session(graph=self.graph) as theirs:
            theirs.run(self.initializer)
            for feed in feeds:
                assert_same(ours.run(feed), theirs.run(self.outputs, {f"{k}:0": v for k, v in feed.items()}))
        return ours


def placeholder(name, *shape, dtype=tf.float32):
    return v1.placeholder(dtype, shape, name)
