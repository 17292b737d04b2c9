"""Writes a model that takes the absolute values of 8 floats, and passes them to the custom operator RunningMedian."""

import sys
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

WINDOW = 3


def table(kind: str, **fields: Any) -> Any:
    result = getattr(schema, f"{kind}T")()
    vars(result).update(fields)
    return result


def main() -> None:
    names = ["signal", "magnitude", "cleaned"]
    graph = table(
        "SubGraph",
        tensors=[table("Tensor", name=name, shape=[8], type=schema.TensorType.FLOAT32) for name in names],
        inputs=[0],
        outputs=[2],
        operators=[
            table("Operator", opcodeIndex=0, inputs=[0], outputs=[1]),
            table("Operator", opcodeIndex=1, inputs=[1], outputs=[2], customOptions=[WINDOW]),
        ],
    )
    codes = [
        table("OperatorCode", builtinCode=schema.BuiltinOperator.ABS),
        table("OperatorCode", builtinCode=schema.BuiltinOperator.CUSTOM, customCode="RunningMedian"),
    ]
    model = table("Model", version=3, subgraphs=[graph], operatorCodes=codes, buffers=[table("Buffer")])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(sys.argv[1] if len(sys.argv) > 1 else "despike.tflite").write_bytes(builder.Output())


if __name__ == "__main__":
    main()
