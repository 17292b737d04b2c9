"""LiteRT's `Interpreter`, with a compiled library behind it.

>>> from tensorkiln.compat.litert import Interpreter  # In place of ai_edge_litert.interpreter.
>>> interpreter = Interpreter(model_path="model.tflite")
>>> interpreter.allocate_tensors()

A failure has the type that LiteRT gives it, `ValueError` or `RuntimeError`, and is also a `tensorkiln.Error`.
"""

from tensorkiln.compat.litert._errors import InterpreterRuntimeError, InterpreterValueError
from tensorkiln.compat.litert._interpreter import Interpreter, OpResolverType, SignatureRunner, load_delegate

__all__ = [
    "Interpreter",
    "InterpreterRuntimeError",
    "InterpreterValueError",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]
