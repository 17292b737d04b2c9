from tensorkiln._errors import Error


class InterpreterValueError(Error, ValueError):
    """The model's file or an argument is bad."""

    __module__ = "tensorkiln.compat.litert"


class InterpreterRuntimeError(Error, RuntimeError):
    """The model cannot be compiled, resized or run as asked."""

    __module__ = "tensorkiln.compat.litert"
