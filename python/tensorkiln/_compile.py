import json
import operator
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tensorkiln import _native, _tensorflow
from tensorkiln._arrays import as_stored
from tensorkiln._errors import Error
from tensorkiln._partitions import Partitions, read_partitions
from tensorkiln._paths import StrPath, encode_path
from tensorkiln._ports import Signature, TensorInfo, read_signature, read_signatures

Model = Any
"""A path, `zoo:NAME`, bytes, an `onnx.ModelProto`, or an object of TensorFlow or Keras."""


class Source(NamedTuple):
    """A model as libkiln takes it."""

    content: bytes
    is_path: bool
    name: str


class Library:
    """A compiled model, from `compile`. Run it with `Session`, or `save` it for a C program."""

    def __init__(self, native: _native.Library, name: str) -> None:
        self._native = native
        self._name = name

    @property
    def summary(self) -> dict[str, Any]:
        """What `kiln inspect --json` prints: operators, work, sizes and the target."""
        summary: dict[str, Any] = json.loads(self._native.summary())
        return summary

    @property
    def report(self) -> dict[str, Any]:
        """How it came about: its `kernels`, the `kernels_generated` for it, and whether it was `cached` whole."""
        report: dict[str, Any] = json.loads(self._native.report())
        return report

    @property
    def inputs(self) -> list[TensorInfo]:
        """Those of the default signature, in order."""
        return read_signature(self.summary).inputs

    @property
    def outputs(self) -> list[TensorInfo]:
        """Those of the default signature, in order."""
        return read_signature(self.summary).outputs

    @property
    def signatures(self) -> dict[str, Signature]:
        """The inputs and outputs of each signature that was compiled. The first is the default."""
        return read_signatures(self.summary)

    @property
    def partitions(self) -> Partitions:
        """What `offload` gave to the back end, and why each other operator was left."""
        return read_partitions(self.summary)

    def save(self, path: StrPath, *, prefix: str | None = None) -> None:
        """Writes a `.so`, `.a` or `.o`, and its C header beside it.

        The C names start with `prefix`, by default the file's name without its extension.
        """
        encoded_prefix = encode_path("" if prefix is None else prefix, "the prefix must be a string")
        self._native.save(encode_path(path, "save takes a path"), encoded_prefix)


def compile(
    model: Model,
    *,
    target: str = "host",
    on: str = "local",
    shapes: Mapping[str, Sequence[int | str | None] | str] | None = None,
    dims: Mapping[str, int | tuple[int, int | None]] | None = None,
    constants: Mapping[str, ArrayLike | StrPath] | None = None,
    states: Mapping[str, str] | None = None,
    batch: int | None = None,
    dtype: DTypeLike | None = None,
    executor: str | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | Sequence[str] | None = None,
    custom_ops: Mapping[str, str] | None = None,
    strict: bool = False,
    precision: str | None = None,
    offload: str | None = None,
    opt_level: int = 3,
    disabled_passes: Sequence[str] | None = None,
    dump_passes: StrPath | None = None,
    records: StrPath | None = None,
    cache: bool = True,
    workers: int | None = None,
) -> Library:
    """Compiles a TFLite, TensorFlow, ONNX or TOSA model.

    Args:
        model: The path of a file or of a SavedModel's folder; `zoo:NAME`; a file's bytes; or an `onnx.ModelProto`,
            a `GraphDef`, a `tf.function`, a concrete function or a Keras model.
        target: `host`, a CPU or a board that `kiln targets` lists, or one of LLVM's CPU names, followed by any
            `+feature` or `-feature`; or one of TVM's strings. Several, between commas, make one library for all.
        on: The place whose CPU `host` means. See `Session`.
        shapes: Other shapes than the stored ones, by input name. None or -1 leaves an axis open until run time, and
            a string names it.
        dims: For an open axis, by its name: its one value, or its lowest and highest.
        constants: Values for inputs, which are then inputs no longer: numbers, lists, arrays or paths of `.npy` files.
        states: By an input's name, the output that the library keeps as its next value. It starts as zeros.
        batch: The batch size of a network from the zoo.
        dtype: The type of a network from the zoo: `float32`, `float16` or `int8`.
        executor: `static` or `dynamic`, to force one. By default it is static wherever the model allows.
        inputs: Tensors to start from, in place of the model's inputs.
        outputs: Tensors to stop at, in place of the model's outputs.
        signature: The signature to compile, in place of the default. Also a list of them, or `*` for all.
        custom_ops: Your C functions, by the name of the custom operator that each computes: `FILE:FUNCTION` with
            a `.o`, `.a` or `.so`, or only `FUNCTION` for a library that you save and link yourself.
        strict: Allows no more rounding than that of sums in another order, and so no Winograd convolutions.
        precision: `bfloat16` rounds the factors of float32 convolutions and matrix products to that type.
            `float16` sums them in that type too.
        offload: `vulkan` runs what it can on a GPU, and everything on the CPU where there is none. Add `:force` to
            offload small regions too, and `:require` to make a missing GPU an error. `acl` runs the layers that it can
            take in Arm's Compute Library.
        opt_level: From 0, which runs no optional pass, to 3, which runs all.
        disabled_passes: Passes to leave out whatever the level.
        dump_passes: A folder for the program's text after each pass. Their times go to standard error.
        records: A file of tuning records, from `tune`. Those for another CPU are ignored, with a warning.
        cache: False neither reads nor writes the cache of kernels and libraries.
        workers: The threads that compile. By default there is one for each CPU.

    Raises:
        UnsupportedError: Some nodes cannot be compiled.
        Error: The model or an option is bad.
    """
    options = {
        "target": target,
        "on": on,
        "offload": offload,
        "shapes": shapes,
        "dims": dims,
        "constants": constants,
        "states": states,
        "batch": batch,
        "dtype": dtype,
        "executor": executor,
        "inputs": inputs,
        "outputs": outputs,
        "signature": signature,
        "custom_ops": custom_ops,
        "strict": strict,
        "precision": precision,
        "opt_level": opt_level,
        "disabled_passes": disabled_passes,
        "dump_passes": dump_passes,
        "records": records,
        "cache": cache,
        "workers": workers,
    }
    source = read_source(model, shapes)
    library = Library(_native.Library(source.content, source.is_path, encode_options(source, options)), source.name)
    give_notices(library.report)
    return library


def give_notices(report: Mapping[str, Any]) -> None:
    for notice in report["notices"]:
        warnings.warn(notice, stacklevel=3)


def check(model: Model, **options: Any) -> dict[str, Any]:
    """Says, as `kiln check --json` does, whether each node compiles and whether it is TOSA.

    Takes the keywords of `compile`, those of `export_tosa` that describe a device, and `html`: a path to write the
    report to, as a page that draws the graph.
    """
    source = read_source(model, options.get("shapes"))
    report: dict[str, Any] = json.loads(_native.check(source.content, source.is_path, encode_options(source, options)))
    return report


def export_tosa(
    model: Model,
    path: StrPath,
    *,
    tosa_profile: str | Sequence[str] | None = None,
    tosa_extensions: str | Sequence[str] | None = None,
    tosa_level: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Writes the model as TOSA 1.0, and returns the `tosa` of `check`: what it needs, and which operators are inexact.

    Args:
        model: As for `compile`, whose keywords choose what is exported.
        path: A `.tosa` file for the flatbuffer, or a `.mlir` file for MLIR's text.
        tosa_profile: The device's profiles: `PRO-INT`, `PRO-FP` or, by default, both.
        tosa_extensions: The device's extensions, such as `EXT-INT16`. By default it has all.
        tosa_level: The device's level: `8K`, the default, or `none`.

    Raises:
        UnsupportedError: The model is not TOSA for the device. The message gives every reason.
        Error: The model or an option is bad.
    """
    options |= {"tosa_profile": tosa_profile, "tosa_extensions": tosa_extensions, "tosa_level": tosa_level}
    destination = encode_path(path, "export_tosa takes a path")
    source = read_source(model, options.get("shapes"))
    text = _native.export_tosa(source.content, source.is_path, encode_options(source, options), destination)
    report: dict[str, Any] = json.loads(text)
    return report


def describe(source: Source) -> dict[str, Any]:
    """What a TFLite or ONNX file states about its tensors: see `kiln_describe`."""
    text = _native.describe(source.content, source.is_path, encode_options(source, {}))
    description: dict[str, Any] = json.loads(text)
    return description


def read_source(model: Model, shapes: Mapping[str, Any] | None = None) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return Source(bytes(model), False, "<bytes>")
    if getattr(getattr(model, "DESCRIPTOR", None), "full_name", None) == "onnx.ModelProto":
        return _serialize_onnx(model)
    if _tensorflow.owns(model):
        return Source(_tensorflow.serialize(model, shapes or {}), False, _tensorflow.describe(model))
    path = encode_path(
        model, "the model must be a path or the bytes of a file, or an object of ONNX, TensorFlow or Keras"
    )
    return Source(path, True, os.fsdecode(path))


def _serialize_onnx(model: Any) -> Source:
    name = f"<ModelProto {model.graph.name}>" if model.graph.name else "<ModelProto>"
    try:
        return Source(model.SerializeToString(), False, name)
    except Exception as error:  # Protocol buffers end at 2 GB, and each of their implementations says so differently.
        raise Error(f"{name}: {error}; save the model with external data, and give its path") from error


def encode_options(source: Source, options: Mapping[str, Any]) -> str:
    try:
        options = dict(options)
        if isinstance(constants := options.get("constants"), Mapping):
            options["constants"] = {name: _encode_constant(name, value) for name, value in constants.items()}
        if not isinstance(options.get("dtype"), str | None):
            options["dtype"] = np.dtype(options["dtype"]).name
        plain = {key: _plain(value) for key, value in options.items()}
        plain |= {
            key: bool(options[key]) for key in ("strict", "cache") if isinstance(options.get(key), bool | np.bool_)
        }
        if isinstance(plain.get("signature"), list):
            plain["signature"] = ",".join(plain["signature"])
        return json.dumps(plain if source.is_path else {"name": source.name} | plain)
    except (TypeError, ValueError) as error:
        raise Error(f"options hold strings, integers, and lists and mappings of them: {error}") from error


def _encode_constant(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"the constant for {name!r} is not an array of numbers ({error}); pass a NumPy array") from error
    if array.dtype.kind == "c":
        array = as_stored(array)
    content = array.astype(array.dtype.newbyteorder("=")).tobytes()
    return {"dtype": array.dtype.name, "shape": array.shape, "hex": content.hex()}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if _tensorflow.is_spec(value):
        return _plain(value.shape)
    if hasattr(value, "__iter__"):
        return [_plain(item) for item in value]
    return operator.index(value)
