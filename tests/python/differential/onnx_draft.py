"""Random ONNX models. ONNX Runtime computes their nodes, with its optimisations off."""

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from differential import onnx_control, onnx_elementwise, onnx_layers, onnx_movement, onnx_quantized
from differential.draft import Draft, Node, Rounding, UnfitError, Value, is_open
from onnx_builder import GraphBuilder, declare, onnxruntime_session

# ONNX Runtime's kernels for these may saturate on the way, and the contract names onnx.reference.
INTEGER_OPERATORS = {"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"}
REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.NotImplemented, errors.RuntimeException)


class OnnxDraft(Draft):
    suffix = ".onnx"
    steps = onnx_control.step | onnx_elementwise.step | onnx_layers.step | onnx_movement.step | onnx_quantized.step

    def __init__(self, random):
        super().__init__(random)
        self.opset = self.choice([13, 17, 19, 21, 21, 23])
        self.names_axes, self.bounds_axes = self.chance(0.7), self.chance(0.5)
        self.dtypes = {"float32": 28, "float64": 2, "float16": 3, "bool": 1}
        self.dtypes |= {"int32": 2, "int64": 2, "int8": 3, "uint8": 3, "int16": 0.5, "uint16": 0.3}
        self.dtypes |= {"uint32": 0.4, "uint64": 0.3}

    def op(self, name, *operands, rounding=Rounding.NONE, outputs=1, **attributes):
        """Lists are int64 constants, and attributes that are None are left out."""
        operands = [np.array(x, np.int64) if isinstance(x, list) else x for x in operands]
        attributes = {key: value for key, value in attributes.items() if value is not None}
        return self.add(Node(name, operands, attributes, [self.value([]) for _ in range(outputs)]), rounding)

    def declared_shape(self, x):
        """Open axes that are equal in every run mostly have one name."""
        names = {extent: "n" + "_".join(map(str, extent)) for extent in x.shape if is_open(extent) and self.names_axes}
        return [names.get(extent) if is_open(extent) else extent for extent in x.shape]

    def compile_options(self, inputs, outputs):
        axes = [axis for x in inputs for axis in zip(self.declared_shape(x), x.shape, strict=True)]
        bounds = {name: (min(extents), max(extents)) for name, extents in axes if isinstance(name, str)}
        return {"dims": bounds if self.bounds_axes else {}}

    def proto(self, nodes, inputs, outputs):
        builder = GraphBuilder(self.opset)
        for x in inputs:
            builder.input(x.arrays[0], x.name, self.declared_shape(x))
        values = dict.fromkeys(x for node in nodes for x in node.operands if isinstance(x, Value))
        for x in filter(lambda x: x.is_constant, values):
            builder.constant(x.arrays[0], x.name)
        for node in nodes:
            operands = [x.name if isinstance(x, Value) else x for x in node.operands]
            operands = operands[: onnx_control.OWN_OPERANDS.get(node.op)]
            builder.node(node.op, *operands, outputs=[x.name for x in node.results], **node.attributes)
        return builder.model(*(declare(x.name, x.dtype) if x.runs else x.name for x in outputs))

    def serialize(self, nodes, inputs, outputs):
        return self.proto(nodes, inputs, outputs).SerializeToString()

    def evaluate(self, node, series):
        operands = node.computed_operands
        model = self.proto([node], operands, node.results)
        feeds = [{x.name: array for x, array in zip(operands, arrays, strict=True)} for arrays in series]
        try:
            session = ReferenceEvaluator(model) if node.op in INTEGER_OPERATORS else onnxruntime_session(model)
            return [session.run(None, each) for each in feeds]
        except REFUSALS as error:
            raise UnfitError from error
