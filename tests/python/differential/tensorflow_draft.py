"""Random GraphDefs, channels-last and channels-first. TensorFlow computes their nodes eagerly."""

import inspect

import numpy as np
import tensorflow as tf

from differential import tensorflow_steps
from differential.draft import Draft, Node, Rounding, UnfitError, Value, is_open

PER_AXIS = ("strides", "dilations", "ksize")
LISTS_OF_TENSORS = {"ConcatV2": slice(-1), "Pack": slice(None), "AddN": slice(None)}


def apply(op, operands, attributes, name=None):
    if part := LISTS_OF_TENSORS.get(op):
        operands = [operands[part], *operands[len(operands[part]) :]]
    function = getattr(tf.raw_ops, op)
    arguments = dict(zip(inspect.signature(function).parameters, operands, strict=False))
    return tf.nest.flatten(function(**arguments, **attributes, name=name))


def apply_channels_last(op, operands, attributes):
    """Most of TensorFlow's kernels for channels-first images need a GPU."""
    order = [0, 2, 3, 1]
    attributes = attributes | {"data_format": "NHWC"}
    attributes |= {key: np.take(attributes[key], order).tolist() for key in PER_AXIS if key in attributes}
    if pads := attributes.get("explicit_paddings"):
        attributes["explicit_paddings"] = np.reshape(pads, (4, 2))[order].ravel().tolist()
    image, *_ = apply(op, [tf.transpose(operands[0], order), *operands[1:]], attributes)
    return [tf.transpose(image, [0, 3, 1, 2])]


class TensorflowDraft(Draft):
    suffix = ".pb"
    steps = tensorflow_steps.step

    def __init__(self, random):
        super().__init__(random)
        self.dtypes = {"float32": 24, "float64": 2, "float16": 2, "int32": 3, "int64": 1, "uint8": 1, "int16": 0.5}

    def op(self, name, *operands, rounding=Rounding.NONE, outputs=1, **attributes):
        """Lists and numbers are int32 constants."""
        operands = [x if isinstance(x, Value | np.ndarray) else np.int32(x) for x in operands]
        return self.add(Node(name, operands, attributes, [self.value([]) for _ in range(outputs)]), rounding)

    @staticmethod
    def operands_of(node, tensors):
        arrays = [tensors.get(x, x.arrays[0]) if isinstance(x, Value) else x for x in node.operands]
        return list(map(tf.convert_to_tensor, arrays))

    def serialize(self, nodes, inputs, outputs):
        with tf.Graph().as_default() as graph:
            shapes = {x: [None if is_open(extent) else extent for extent in x.shape] for x in inputs}
            tensors = {x: tf.compat.v1.placeholder(x.dtype, shapes[x], x.name) for x in inputs}
            for node in nodes:
                results = apply(node.op, self.operands_of(node, tensors), node.attributes)
                tensors |= {x: tf.identity(result, x.name) for x, result in zip(node.results, results, strict=False)}
        return graph.as_graph_def().SerializeToString()

    def evaluate(self, node, series):
        function = apply_channels_last if node.attributes.get("data_format") == "NCHW" else apply
        try:
            feeds = [dict(zip(node.computed_operands, arrays, strict=True)) for arrays in series]
            return [function(node.op, self.operands_of(node, each), node.attributes) for each in feeds]
        except tf.errors.OpError as error:
            raise UnfitError from error

    def compile_options(self, inputs, outputs):
        return {"outputs": [x.name for x in outputs]}
