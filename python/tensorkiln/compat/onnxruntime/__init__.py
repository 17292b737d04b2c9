"""ONNX Runtime's `InferenceSession`, with a compiled library behind it.

>>> import tensorkiln.compat.onnxruntime as ort
>>> session = ort.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
>>> (scores,) = session.run(None, {"image": image})

Every failure is a `tensorkiln.Error`, of a class that is named as ONNX Runtime's.
"""

from tensorkiln import _native
from tensorkiln.compat.onnxruntime._binding import IOBinding, OrtValue
from tensorkiln.compat.onnxruntime._errors import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile
from tensorkiln.compat.onnxruntime._model import ModelMetadata, NodeArg
from tensorkiln.compat.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from tensorkiln.compat.onnxruntime._session import InferenceSession

__version__ = f"1.32.0+tensorkiln.{_native.version()}"  # Scripts compare it: the number is that of the interface.
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
