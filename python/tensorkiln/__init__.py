"""Tensorkiln compiles a trained model into one small native library.

>>> import tensorkiln as tk
>>> library = tk.compile("model.tflite")
>>> results = tk.Session(library).run([image])
>>> library.save("model.so")
"""

from tensorkiln import _native, testing
from tensorkiln._compile import Library, check, compile, export_tosa
from tensorkiln._compile_many import compile_many
from tensorkiln._errors import Error, UnsupportedError
from tensorkiln._partitions import Operator, Partitions
from tensorkiln._ports import Signature, TensorInfo
from tensorkiln._session import Binding, Session
from tensorkiln._tune import tune

__version__: str = _native.version()
__all__ = [
    "Binding",
    "Error",
    "Library",
    "Operator",
    "Partitions",
    "Session",
    "Signature",
    "TensorInfo",
    "UnsupportedError",
    "check",
    "compile",
    "compile_many",
    "export_tosa",
    "testing",
    "tune",
]
