"""One call for test suites: does the compiled model give its framework's answers?"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln import _native, _tensorflow
from tensorkiln._arrays import as_stored
from tensorkiln._compile import Model, Source, check, compile, encode_options, read_source
from tensorkiln._errors import Error
from tensorkiln._fitting import fit_feeds, list_feeds
from tensorkiln._frameworks import LiteRT, TensorFlow, tensorflow_inputs
from tensorkiln._onnx_runtime import OnnxRuntime
from tensorkiln._ports import TensorInfo, has_shape, numpy_dtype, read_signature
from tensorkiln._session import Feeds, Session

__all__ = ["compare"]

_RTOL = 1e-7  # As numpy.testing.assert_allclose allows: about one step of float32.
_Framework = LiteRT | TensorFlow | OnnxRuntime
_FRAMEWORKS: dict[str, type[_Framework]] = {
    "onnx": OnnxRuntime,
    "tflite": LiteRT,
    "graph_def": TensorFlow,
    "saved_model": TensorFlow,
}


def compare(
    model: Model,
    inputs: Feeds,
    expected: Feeds | None = None,
    executor: str | None = None,
    outputs: Sequence[str] | None = None,
    atol: float = 1e-5,
) -> dict[str, NDArray[Any]]:
    """Compiles a model, runs it once and checks its outputs, which it then returns.

    Args:
        model: Anything that `tensorkiln.compile` takes.
        inputs: Arrays by name or in order. They also settle any shapes that the compiler needs.
        expected: Arrays by name or in order. By default, what TensorFlow, LiteRT or ONNX Runtime gives.
        executor: `static` or `dynamic`, to force one.
        outputs: Tensors to stop at, in place of the model's outputs.
        atol: How far each element may be from the expected one. Shapes must be equal.

    Raises:
        AssertionError: An output differs. The message names it, and the first layer that differs.
        Error: The model cannot be compiled or run.
    """
    __tracebackhide__ = True
    source = read_source(model, _traced_shapes(model, inputs))
    options = _fit_options(source, inputs, {"executor": executor, "outputs": outputs})
    library = compile(source, **options)
    results = Session(library).run(inputs)
    arrays = fit_feeds(inputs, library.inputs)
    summary = library.summary

    def start_framework() -> _Framework:
        if summary["format"] not in _FRAMEWORKS:
            raise Error(f"{source.name}: the model has no framework to run it; give expected=")
        return _FRAMEWORKS[summary["format"]](source, list(zip(library.inputs, arrays, strict=True)))

    if expected is not None:
        wanted = _by_output(expected, library.outputs)
    else:
        try:
            wanted = dict(zip(results, start_framework().outputs(library.outputs, bool(outputs)), strict=True))
        except ImportError as error:
            raise Error(f"{source.name}: its framework is missing ({error}); install it, or give expected=") from error

    types = {port["name"]: port["dtype"] for port in summary["outputs"]}
    differences = {
        name: _difference(_numbers(results[name], types[name]), array, atol) for name, array in wanted.items()
    }
    failed = [name for name, difference in differences.items() if difference]
    if not failed:
        return results

    reference = "the expected array" if expected is not None else _FRAMEWORKS[summary["format"]].name
    lines = [f"{source.name}: output {name!r} differs from {reference}: {differences[name]}" for name in failed]
    trace = _native.trace(source.content, source.is_path, encode_options(source, options), arrays)
    layers, producers = trace[: -len(results)], {name: layer for name, layer, *_ in trace[-len(results) :]}
    try:
        framework = start_framework()
        first = _first_difference(layers, framework, atol, _magnitude(results[failed[0]]))
        note = f"no layer before it differs from {framework.name}'s"
    except Exception as error:  # The mismatch is the news, whatever keeps the framework from explaining it.
        first, note = None, f"the layers before it were not compared ({error})"
    lines.append(
        f"the first layer that differs is {first or f'{producers[failed[0]]}, which gives the output; {note}'}"
    )
    raise AssertionError("\n".join(lines))


def _values(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]


def _traced_shapes(model: Model, inputs: Feeds) -> dict[str, Any]:
    """A function without an input signature is traced for these inputs."""
    names = _tensorflow.parameter_names(model) if _tensorflow.owns(model) else None
    if names is None:
        return {}
    import tensorflow as tf

    named = inputs if isinstance(inputs, Mapping) else dict(zip(names, _values(inputs), strict=False))
    return {name: tf.TensorSpec.from_tensor(tf.convert_to_tensor(value)) for name, value in named.items()}


def _fit_options(source: Source, inputs: Feeds, options: dict[str, Any]) -> dict[str, Any]:
    """Adds the cut that the inputs' names ask for, and their shapes unless the model's own will do."""
    named: dict[str, Any] = dict(inputs) if isinstance(inputs, Mapping) else {}
    try:
        report = check(source, **options)
    except Error:  # Perhaps an input's rank is unknown. If it is something else, compiling will say so.
        values = _values(inputs)
        shaped = named or ({"": values[0]} if len(values) == 1 else {})
        with contextlib.suppress(ImportError, OSError, ValueError):
            shaped = shaped or dict(zip(tensorflow_inputs(source), values, strict=True))
        return options | {"inputs": list(named), "shapes": {name: np.shape(value) for name, value in shaped.items()}}
    ports = read_signature(report).inputs
    if "inputs" not in options and not named.keys() <= {name for port in ports for name in (port.name, port.alias)}:
        return _fit_options(source, inputs, options | {"inputs": list(named)})
    shapes = {}
    for port, value in zip(ports, list_feeds(inputs, ports), strict=True):
        if not report["compiles"] or not has_shape(as_stored(np.asarray(value)).shape, port):
            shapes[port.name] = np.shape(value)
    return options | {"shapes": shapes}


def _by_output(expected: Any, ports: Sequence[TensorInfo]) -> dict[str, Any]:
    names = [port.name for port in ports]
    if isinstance(expected, Mapping):
        known = {port.alias: port.name for port in ports if port.alias} | {name: name for name in names}
        if not expected or not expected.keys() <= known.keys():
            raise Error(f"expected has the names {list(expected)}, but the outputs are {names}")
        return {known[key]: value for key, value in expected.items()}
    if len(_values(expected)) != len(names):
        raise Error(f"{len(_values(expected))} arrays are expected of the outputs {names}; give one for each")
    return dict(zip(names, _values(expected), strict=True))


def _numbers(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    return (array.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else array


def _magnitude(array: NDArray[Any]) -> float:
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


def _difference(got: NDArray[Any], expected: Any, atol: float) -> str:
    """Empty if there is none."""
    wanted = np.asarray(expected)
    wanted = wanted.astype(np.float32) if wanted.dtype.name == "bfloat16" else as_stored(wanted)
    if got.shape != wanted.shape:
        return f"its shape is {list(got.shape)}, not {list(wanted.shape)}"
    if got.dtype.kind != "f" and atol < 1:
        wrong = got != wanted
    else:
        wrong = ~np.isclose(got.astype(np.float64), wanted.astype(np.float64), _RTOL, atol, equal_nan=True)
    if not wrong.any():
        return ""
    with np.errstate(invalid="ignore"):
        distance = np.where(wrong, np.abs(got.astype(np.float64) - wanted.astype(np.float64)), -1)
    worst = np.unravel_index(np.argmax(distance), got.shape)
    return (
        f"{np.count_nonzero(wrong)} of {got.size} elements are off by more than {atol:.3g}; "
        f"at {[int(index) for index in worst]} it is {got[worst]!s}, not {wanted[worst]!s}"
    )


def _first_difference(layers: list[Any], framework: _Framework, atol: float, output_magnitude: float) -> str | None:
    theirs = framework.tensors([name for name, *_ in layers])
    for name, layer, dtype, shape, content in layers:
        if name not in theirs:
            continue
        ours = _numbers(np.frombuffer(content, numpy_dtype(dtype)).reshape(shape), dtype)
        # Larger numbers round more coarsely, and a layer is not to blame for that.
        scale = max(1.0, _magnitude(ours) / max(output_magnitude, 1.0)) if ours.dtype.kind == "f" else 1.0
        if difference := _difference(ours, theirs[name], atol * scale):
            return f"{layer}: against {framework.name}'s {name!r}, {difference}"
    return None
