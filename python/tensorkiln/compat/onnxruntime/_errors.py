from tensorkiln._errors import Error


class Fail(Error):
    """The model cannot be compiled, or a run failed."""

    __module__ = "tensorkiln.compat.onnxruntime"


class InvalidArgument(Error):
    """A name, a type or a shape does not fit the model."""

    __module__ = "tensorkiln.compat.onnxruntime"


class InvalidProtobuf(Error):
    """The file is not an ONNX model."""

    __module__ = "tensorkiln.compat.onnxruntime"


class NoSuchFile(Error):
    """The model's path names nothing."""

    __module__ = "tensorkiln.compat.onnxruntime"


# Where ONNX Runtime raises one of Python's own.
class BadValueError(Error, ValueError):
    pass


class BadTypeError(Error, TypeError):
    pass


class BadStateError(Error, RuntimeError):
    pass
