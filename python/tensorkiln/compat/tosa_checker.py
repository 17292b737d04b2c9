"""The interface of Arm's `tosa_checker` 0.2.0, answered by Tensorkiln's legaliser and validator.

>>> from tensorkiln.compat.tosa_checker import TOSAChecker
>>> TOSAChecker("model.tflite").is_tosa_compatible()

Unlike `tensorkiln.check`, it counts a custom operator as compatible.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorkiln import _native
from tensorkiln._compile import Source, check, encode_options
from tensorkiln._errors import Error
from tensorkiln._paths import StrPath, encode_path
from tensorkiln.compat._mlir import Operation, read_functions

__version__ = "0.2.0+tensorkiln"
__tensorflow_version__ = "v2.13.0"  # That of the interface. TensorFlow is not used.
__all__ = ["CheckerError", "TOSAChecker"]

_OPERANDS = ("tfl.pseudo_const", "tfl.pseudo_qconst", "tfl.no_value")


class CheckerError(Error, RuntimeError):
    """The model is missing or malformed."""


@contextlib.contextmanager
def _as_checker_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise CheckerError(str(error)) from None


class TOSAChecker:
    """Says whether a `.tflite` file is TOSA 1.0. It reads the file once, here."""

    @dataclass(frozen=True)
    class _Operator:
        name: str
        location: str
        attributes: dict[str, str]
        is_tosa_compatible: bool

    def __init__(self, model_path: StrPath) -> None:
        with _as_checker_error():
            name = os.fsdecode(encode_path(model_path, "model_path must be a path"))
            try:
                content = Path(name).read_bytes()
            except OSError as error:
                raise Error(f"{name}: cannot read it: {error.strerror}; check the path") from None
            self._source = Source(content, False, name.encode(errors="replace").decode())
            problems = self._check()["tosa"]["problems"]
        self._problems = [problem for problem in problems if problem["kind"] != "custom"]

    def is_tosa_compatible(self) -> bool:
        """Whether every operator is TOSA or custom."""
        return not self._problems

    def _get_tosa_compatibility_for_ops(self, elide_large_elements_attrs: bool = False) -> list[_Operator]:
        """The model's operators, with each constant before its first reader."""
        refused = {(problem.get("index"), problem.get("name")) for problem in self._problems}
        records = []
        for function in read_functions(self._get_mlir_model_representation(elide_large_elements_attrs)):
            index = 0
            for operation in function:
                is_operand = operation.name in _OPERANDS
                records.append(self._record(operation, is_operand or (index, operation.source_name) not in refused))
                index += not is_operand
        return records

    def _get_used_tosa_ops(self, elide_large_elements_attrs: bool = False) -> list[_Operator]:
        """The TOSA operators that the model becomes, as far as it does."""
        functions = read_functions(self._get_mlir_tosa_model_representation(elide_large_elements_attrs))
        operations = (operation for function in functions for operation in function)
        return [self._record(operation, True) for operation in operations if operation.name.startswith("tosa.")]

    def _get_mlir_model_representation(self, elide_large_elements_attrs: bool = False) -> str:
        return self._list("tfl", elide_large_elements_attrs)

    def _get_mlir_tosa_model_representation(self, elide_large_elements_attrs: bool = False) -> str:
        return self._list("tosa", elide_large_elements_attrs)

    def _check(self) -> dict[str, Any]:
        """Of all the signatures, if there are several subgraphs and those can be taken together."""
        if self._list("tfl", True).count("\n  func.func") > 1:
            with contextlib.suppress(Error):
                return check(self._source, signature="*")
        return check(self._source)

    def _list(self, dialect: str, elide: bool) -> str:
        with _as_checker_error():
            return _native.list_mlir(
                self._source.content, False, encode_options(self._source, {}), dialect, bool(elide)
            )

    def _record(self, operation: Operation, is_compatible: bool) -> _Operator:
        return self._Operator(operation.name, operation.location, operation.attributes, is_compatible)
