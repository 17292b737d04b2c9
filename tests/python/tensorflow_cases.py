"""Runs many of TensorFlow's operators in one graph, and compares each with TensorFlow."""

import dataclasses
import inspect

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import tensorkiln as tk

RANDOM = np.random.default_rng(0)


def floats(*shape, low=-2, high=2, dtype=np.float32):
    return np.asarray(RANDOM.uniform(low, high, shape)).astype(dtype)


def integers(*shape, low=-9, high=10, dtype=np.int32):
    return np.asarray(RANDOM.integers(low, high, shape), dtype)


def booleans(*shape):
    return np.asarray(RANDOM.random(shape) < 0.5)


def complexes(*shape):
    return np.asarray(floats(*shape) + 1j * floats(*shape), np.complex64)


class Fixed:
    """An operand whose shape is always static, such as a filter."""

    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


class Size(Fixed):
    """An operand that decides a shape: a constant in a static graph, and an input in a dynamic one."""

    def __init__(self, value, dtype=np.int32):
        super().__init__(value, dtype)


@dataclasses.dataclass
class Case:
    operator: object
    operands: tuple
    attributes: dict
    like: object = None
    results: object = None
    tolerance: float = 1e-5

    def __str__(self):
        shapes = [np.shape(getattr(x, "value", x)) if is_tensor(x) else x for x in self.operands]
        return f"{getattr(self.operator, '__name__', self.operator)} {shapes} {self.attributes}"


def case(operator, *operands, like=None, results=None, tolerance=1e-5, **attributes):
    """`operator` is a name or a function. Arrays are inputs, and other operands are constants.

    `like` computes the answer where TensorFlow has no kernel for this form, and `results` picks those to compare.
    """
    return Case(operator, operands, attributes, like, results, tolerance)


def raw(operator, *operands, **attributes):
    function = getattr(tf.raw_ops, operator)
    return function(**dict(zip(inspect.signature(function).parameters, operands, strict=False)), **attributes)


def is_tensor(operand):
    return isinstance(operand, np.ndarray | np.generic | Fixed)


class Graph:
    """`mode` is constant, static, dynamic, or weights: static, with all but a case's first tensor constant."""

    def __init__(self, cases, mode, reference=False):
        self.mode = mode
        self.inputs = []
        self.outputs = []
        self.owners = []
        self.retired = {}
        with tf.Graph().as_default() as self.graph:
            for number, each in enumerate(cases):
                self.fed = self.fed_operands(each)
                results = self.apply(each, tf.nest.map_structure(self.operand, each.operands), reference)
                for result in tf.nest.flatten(results)[each.results or slice(None)]:
                    if result.dtype.is_complex:
                        result = tf.stack([tf.math.real(result), tf.math.imag(result)])
                    self.outputs.append(tf.cast(result, tf.float32) if result.dtype == tf.bfloat16 else result)
                    self.owners.append(number)
            self.outputs = [tf.identity(output) for output in self.outputs]

    def fed_operands(self, each):
        tensors = filter(is_tensor, tf.nest.flatten(each.operands))
        fed = [x for x in tensors if self.mode == "dynamic" or type(x) is not Size]
        return fed[: {"constant": 0, "weights": 1}.get(self.mode)]

    def operand(self, operand):
        value = getattr(operand, "value", operand)
        if not any(operand is x for x in self.fed):
            return tf.constant(value) if is_tensor(operand) else operand
        shape = [None] * value.ndim if self.mode == "dynamic" and value is operand else value.shape

        def placeholder(dtype):
            self.inputs.append(tf.compat.v1.placeholder(dtype, shape))
            return self.inputs[-1]

        if value.dtype.kind == "c":
            return tf.complex(placeholder(value.real.dtype), placeholder(value.real.dtype))
        return placeholder(value.dtype)

    def apply(self, each, operands, reference):
        if reference and each.like:
            return each.like(*operands)
        if callable(each.operator):
            return each.operator(*operands, **each.attributes)
        definition = op_def_registry.get(each.operator)
        if not definition.HasField("deprecation") or definition.deprecation.version > tf.version.GRAPH_DEF_VERSION:
            return raw(each.operator, *operands, **each.attributes)
        # TensorFlow no longer makes these, so a stand-in is renamed afterwards.
        stand_in = tf.identity_n([*operands, *operands])[: len(definition.output_arg)]
        self.retired[stand_in[0].op.name] = each
        return stand_in

    def feeds(self, cases):
        operands = [
            x for each in cases for x in tf.nest.flatten(each.operands) if any(x is y for y in self.fed_operands(each))
        ]
        values = [np.asarray(getattr(x, "value", x)) for x in operands]
        parts = [part for x in values for part in ([x.real.copy(), x.imag.copy()] if x.dtype.kind == "c" else [x])]
        return dict(zip((x.op.name for x in self.inputs), parts, strict=True))

    def definition(self):
        definition = self.graph.as_graph_def()
        for node in definition.node:
            if each := self.retired.get(node.name):
                node.op = each.operator
                del node.input[len(each.operands) :]
                node.attr["T"].type = node.attr["T"].list.type[0]
                for name, value in each.attributes.items():
                    setattr(node.attr[name], {bool: "b", int: "i", float: "f"}[type(value)], value)
        if self.mode == "dynamic":  # As a SavedModel has it.
            for node in definition.node:
                for attribute in op_def_registry.get(node.op).attr:
                    if attribute.HasField("default_value") and node.attr.get(attribute.name) == attribute.default_value:
                        del node.attr[attribute.name]
        return definition

    def compile(self, **options):
        return tk.compile(self.definition().SerializeToString(), outputs=[x.op.name for x in self.outputs], **options)


def run(session, graph, cases):
    feeds = graph.feeds(cases)
    return list(session.run({port.name: feeds[port.name] for port in session.inputs}).values())


def expected_results(cases):
    graph = Graph(cases, "static", reference=True)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(graph=graph.graph, config=config) as session:
        return session.run(graph.outputs, {f"{name}:0": value for name, value in graph.feeds(cases).items()})


def difference(ours, theirs, tolerance):
    theirs = np.asarray(theirs)
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{ours.shape} instead of {theirs.dtype}{theirs.shape}"
    if theirs.dtype.kind == "f":
        # The lowest float, which marks an empty segment, must not widen the tolerance of the rest.
        scale = np.abs(theirs[np.abs(theirs) < 1e4]).max(initial=0)
        agree = np.isclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    else:
        agree = ours == theirs
    return None if agree.all() else f"{ours[~agree][:4]} instead of {theirs[~agree][:4]}"


def assert_match_tensorflow(mode, *rounds):
    """Compiles the first list of cases, and runs all. In a dynamic graph, their shapes may differ."""
    graph = Graph(rounds[0], mode)
    session = tk.Session(graph.compile())
    faults = []
    for cases in rounds:
        for owner, ours, theirs in zip(graph.owners, run(session, graph, cases), expected_results(cases), strict=True):
            if fault := difference(ours, theirs, cases[owner].tolerance):
                faults.append(f"{cases[owner]}: {fault}")
    assert not faults, "\n".join(faults)
