"""Random TFLite models, float and quantised. LiteRT's reference kernels compute their nodes."""

import numpy as np

from differential import tflite_elementwise, tflite_layers, tflite_movement
from differential.draft import Draft, Node, Rounding, UnfitError, Value, is_open, need
from litert_runs import litert_series
from tflite_builder import ModelBuilder


class TfliteDraft(Draft):
    suffix = ".tflite"
    steps = tflite_elementwise.step | tflite_layers.step | tflite_movement.step

    def __init__(self, random):
        super().__init__(random)
        self.dtypes = {"float32": 8, "int8": 12, "uint8": 5, "int16": 4, "int32": 1, "int64": 0.3}

    def data(self, dtype, shape, scale=1.0):
        """LiteRT's wide integers are C's, whose overflow is undefined."""
        if dtype in ("int32", "int64"):
            return np.asarray(self.random.integers(-20, 21, shape), dtype)
        return super().data(dtype, shape, scale)

    def usual_quantization(self, dtype):
        return self.quantization(dtype, 3.0)

    def quantization(self, dtype, reach):
        """For real values of up to about `reach`. Some saturate, and some zero points lie at an end."""
        if dtype not in tflite_elementwise.QUANTIZED:
            return None
        need(1e-2 < reach < 100)
        limits = np.iinfo(dtype)
        scale = reach * self.random.uniform(0.5, 1.5) / 2 ** (limits.bits - 1)
        scale = 2.0 ** np.round(np.log2(scale)) if self.chance(0.1) else scale
        offset = self.choice([0, 128, self.integer(0, 255), *(self.integer(96, 160) for _ in range(3))])
        return float(np.float32(scale)), 0 if dtype == "int16" else limits.min + offset

    def op(self, name, operands, table=None, *, dtype=None, quantization=None, rounding=Rounding.NONE, outputs=1):
        """By default, results have the type and the quantisation of the first value among the operands."""
        first = next(x for x in operands if isinstance(x, Value))
        dtype, quantization = dtype or first.dtype, quantization or (None if dtype else first.quantization)
        results = [self.value([np.zeros((), dtype)], quantization=quantization) for _ in range(outputs)]
        rounding = rounding if dtype == "float32" or first.dtype == "float32" else Rounding.NONE
        return self.add(Node(name, operands, {"options": table} if table else {}, results), rounding)

    def serialize(self, nodes, inputs, outputs):
        builder, tensors = ModelBuilder(), {}

        def tensor(x):
            if x not in tensors:
                array = x.arrays[0]
                tensors[x] = builder.constant(array) if x.is_constant else builder.tensor(array.shape, x.dtype, x.name)
                if x.quantization:
                    builder.quantize(tensors[x], *x.quantization)
            return tensors[x]

        builder.graph.inputs = list(map(tensor, inputs))
        for node in nodes:
            operands = [tensor(x) if isinstance(x, Value) else -1 if x is None else x for x in node.operands]
            builder.operator(node.op, operands, list(map(tensor, node.results)), node.attributes.get("options"))
        return builder.build(*map(tensor, outputs))

    def evaluate(self, node, series):
        try:
            return list(litert_series(self.serialize([node], node.computed_operands, node.results), series))
        except (RuntimeError, ValueError) as error:
            raise UnfitError from error

    def compile_options(self, inputs, outputs):
        return {"shapes": {x.name: [None if is_open(e) else e for e in x.shape] for x in inputs if not x.is_static}}
