"""Small .tosa files, made from the JSON form that Arm's schema gives them."""

import numpy as np

import tosa_tools

ELEMENTS = {"bool": "BOOL", "int8": "INT8", "int16": "INT16", "int32": "INT32", "float32": "FP32"}
TABLE_NAMES = {"ARGMAX": "ArgMax", "FFT2D": "FFT2d", "RFFT2D": "RFFT2d", "MATMUL": "MatMul"}


class Block:
    """Tensors are known by their names."""

    def __init__(self, name="main"):
        self.json = {"name": name, "operators": [], "tensors": [], "inputs": [], "outputs": [], "shapes": []}
        self.feeds = []
        self.types = {}

    def tensor(self, shape, dtype, name=None, **fields):
        name = name or f"{self.json['name']}_{len(self.types)}"
        self.types[name] = list(shape), str(dtype)
        self.json["tensors"].append(
            {"name": name, "shape": list(shape), "type": ELEMENTS.get(str(dtype), dtype), **fields}
        )
        return name

    def input(self, array, name=None, shape=None):
        self.json["inputs"].append(self.tensor(shape or array.shape, array.dtype.name.removeprefix("u"), name))
        self.feeds.append(array)
        return self.json["inputs"][-1]

    def constant(self, array):
        name = self.tensor(array.shape, array.dtype, data=list(array.tobytes()))
        self.operator("CONST", [], [name])
        return name

    def shape(self, *values):
        name = f"{self.json['name']}_shape_{len(self.json['shapes'])}"
        self.json["shapes"].append({"name": name, "rank": len(values), "data": list(np.int64(values).tobytes())})
        self.operator("CONST_SHAPE", [], [name])
        return name

    def operator(self, op, inputs, outputs, table=None, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        table = table or TABLE_NAMES.get(op) or "".join(word.capitalize() for word in op.split("_"))
        entry = {"op": op, "attribute_type": table + "Attribute", "attribute": attributes}
        self.json["operators"].append({**entry, "inputs": inputs, "outputs": outputs})

    def op(self, op, inputs, shape=None, dtype=None, name=None, **attributes):
        """The result has the first operand's type unless told otherwise."""
        first_shape, first_dtype = self.types[inputs[0]]
        result = self.tensor(first_shape if shape is None else shape, dtype or first_dtype, name)
        self.operator(op, inputs, [result], **attributes)
        return result

    def giving(self, *outputs):
        self.json["outputs"] = list(outputs)
        return self

    def build(self, *regions, version=(1, 0)):
        blocks = [block.json for block in (self, *regions)]
        return tosa_tools.from_json(
            {
                "version": {"_major": version[0], "_minor": version[1], "_patch": 0, "_draft": False},
                "regions": [{"name": block["name"], "blocks": [block]} for block in blocks],
            }
        )
