"""Small ONNX models for tests, and their comparison with ONNX Runtime and ONNX's reference."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tensorkiln as tk
from harness import TARGETS, assert_close

OPSET = 21
IR_VERSION = 10


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def attribute_value(value):
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


class GraphBuilder:
    """Collects nodes, whose operands are names, arrays (which become initialisers) or None (left out)."""

    def __init__(self, opset=OPSET, prefix=""):
        self.opset, self.prefix = opset, prefix
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}
        self.domains = set()
        self.count = 0

    def fresh_name(self, stem):
        self.count += 1
        return f"{self.prefix}{stem}{self.count}"

    def input(self, array, name=None, shape=None, open_axes=False):
        """`shape` may name axes. `open_axes` is True for all of them, or lists some; each gets a symbol of its own."""
        array, name = np.asarray(array), name or self.fresh_name("x")
        if shape is None:
            opened = range(array.ndim) if open_axes is True else open_axes or ()
            shape = [f"{name}_{axis}" if axis in opened else extent for axis, extent in enumerate(array.shape)]
        self.inputs.append(declare(name, array.dtype, shape))
        self.feeds[name] = array
        return name

    def constant(self, array, name=None):
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name or self.fresh_name("c")))
        return self.initializers[-1].name

    def name_of(self, operand):
        return "" if operand is None else operand if isinstance(operand, str) else self.constant(operand)

    def node(self, op, *operands, outputs=1, domain="", **attributes):
        """Gives the output's name, or a list for several. `outputs` is a count, or names of which "" skips one."""
        names = [self.fresh_name("y") for _ in range(outputs)] if isinstance(outputs, int) else list(outputs)
        attributes = {key: attribute_value(value) for key, value in attributes.items()}
        self.nodes.append(helper.make_node(op, list(map(self.name_of, operands)), names, domain=domain, **attributes))
        self.domains.add(domain)
        return names[0] if len(names) == 1 else names

    def subgraph(self):
        """A builder for a branch or a loop's body, which sees this graph's names."""
        return GraphBuilder(self.opset, self.fresh_name("g") + "_")

    def graph(self, *outputs):
        declared = [helper.make_empty_tensor_value_info(name) if isinstance(name, str) else name for name in outputs]
        return helper.make_graph(self.nodes, self.prefix or "main", self.inputs, declared, self.initializers)

    def model(self, *outputs, functions=()):
        opsets = [helper.make_opsetid(domain, 1 if domain else self.opset) for domain in sorted(self.domains | {""})]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=IR_VERSION, functions=functions)


def single_node(op, inputs, *, opset=OPSET, outputs=1, constants=(), open_axes=False, domain="", **attributes):
    """A model of one node, and its feeds. The inputs at the positions `constants` become initialisers."""
    g = GraphBuilder(opset)
    operands = [
        array if array is None or index in constants else g.input(array, open_axes=open_axes)
        for index, array in enumerate(inputs)
    ]
    g.node(op, *operands, outputs=outputs, domain=domain, **attributes)
    return g.model(*filter(None, g.nodes[0].output)), g.feeds


def run(model, feeds, **options):
    return list(tk.Session(tk.compile(model.SerializeToString(), **options)).run(feeds).values())


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_onnxruntime(model, feeds):
    return onnxruntime_session(model).run(None, feeds)


def run_reference(model, feeds):
    return [np.asarray(result) for result in ReferenceEvaluator(model).run(None, feeds)]


def assert_gives(model, feeds, expected, tolerance=1e-5, **options):
    for target in TARGETS:
        assert_close(run(model, feeds, target=target, **options), expected, tolerance)


def assert_matches_onnxruntime(model, feeds, tolerance=1e-5, **options):
    assert_gives(model, feeds, run_onnxruntime(model, feeds), tolerance, **options)


def assert_matches_reference(model, feeds, tolerance=1e-5, **options):
    assert_gives(model, feeds, run_reference(model, feeds), tolerance, **options)


def counting_loop():
    """Adds 1 to 'start' as often as 'turns' says, to give 'total' and 'doubled'."""
    g = GraphBuilder()
    turns, start = g.input(np.int64(1), "turns"), g.input(np.float32([0]), "start")
    body = g.subgraph()
    _, goes_on, total = (body.input(value) for value in (np.int64(0), np.bool_(True), np.float32([0])))
    graph = body.graph(body.node("Identity", goes_on), body.node("Add", total, np.float32(1)))
    total = g.node("Loop", turns, None, start, body=graph, outputs=["total"])
    return g.model(total, g.node("Add", total, total, outputs=["doubled"]))
