import enum
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorkiln._compile import Library, Source
from tensorkiln._errors import Error
from tensorkiln._paths import StrPath, encode_path
from tensorkiln._session import MOST_THREADS
from tensorkiln.compat.litert._errors import InterpreterValueError
from tensorkiln.compat.litert._model import Details, StoredModel
from tensorkiln.compat.litert._sessions import Compiler, Sessions, SessionsByShape, SharedSession
from tensorkiln.compat.litert._subgraph import Subgraph

_NO_DELEGATES = "Tensorkiln compiles the whole model for the CPU; run without delegates"


class OpResolverType(enum.Enum):
    """LiteRT's sets of kernels. All mean the same here: integer results are those of `BUILTIN_REF`."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> NoReturn:
    """Raises `ValueError`, as LiteRT does when a delegate's device is absent, so that scripts fall back to the CPU."""
    raise InterpreterValueError(f"the delegate {library} is not loaded: {_NO_DELEGATES}")


class Interpreter:
    """Runs a `.tflite` model. It is compiled by `allocate_tensors`, or taken from the cache.

    As in LiteRT, an interpreter serves one thread at a time.

    Args:
        model_path: The model's file, which is read once, here.
        model_content: Its bytes, in place of a path.
        experimental_delegates: Must be empty.
        num_threads: The threads of each run; by default 1.
        experimental_op_resolver_type: Changes nothing; nor do the keywords that are not listed here.
        experimental_preserve_all_tensors: Keeps intermediate results for `get_tensor`, which stops layers from fusing.
        compile_options: Keywords for `tensorkiln.compile`, such as `records` or `custom_ops`. LiteRT has no such thing.
    """

    def __init__(
        self,
        model_path: StrPath | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: enum.Enum = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        compile_options: Mapping[str, Any] | None = None,
    ) -> None:
        # By name, so that the members of LiteRT's own enumeration serve too.
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise InterpreterValueError(f"{experimental_op_resolver_type!r} is no OpResolverType; leave it out")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise InterpreterValueError(f"num_threads must be an int from 1 up, not {num_threads!r}")
        if experimental_delegates:
            raise InterpreterValueError(_NO_DELEGATES)
        try:
            self._model = StoredModel(_read(model_path, model_content))
        except Error as error:
            raise InterpreterValueError(str(error)) from None
        threads = min(num_threads or 1, MOST_THREADS)
        compiler = Compiler(self._model, threads, experimental_preserve_all_tensors, dict(compile_options or {}))
        self._subgraphs = _make_subgraphs(compiler)
        self._primary = self._subgraphs[0]

    @property
    def libraries(self) -> list[Library]:
        """Those that the interpreter has compiled and still holds. LiteRT has no such thing."""
        holders = dict.fromkeys(subgraph.sessions for subgraph in self._subgraphs)
        return [library for sessions in holders for library in sessions.libraries()]

    def allocate_tensors(self) -> None:
        """Compiles the model for its inputs' present shapes. It must follow each `resize_tensor_input`."""
        self._primary.allocate()

    def get_input_details(self) -> list[Details]:
        """For each input, LiteRT's dictionary: `name`, `index`, `shape`, `dtype`, `quantization` and the rest."""
        return [self._primary.details(index) for index in self._primary.stored.inputs]

    def get_output_details(self) -> list[Details]:
        """As `get_input_details`. A shape that depends on data is right once the model has run."""
        return [self._primary.details(index) for index in self._primary.stored.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """The details of every tensor. Intermediate results that are not kept have their stored shapes."""
        subgraph = self._subgraph(subgraph_index)
        return [subgraph.details(tensor.index) for tensor in subgraph.stored.tensors]

    def num_subgraphs(self) -> int:
        """Signatures, branches and loops each have their own."""
        return len(self._subgraphs)

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Gives an input another shape. With `strict`, only axes that are -1 in its `shape_signature` may change."""
        extents = np.array(tensor_size, np.int32)
        if extents.ndim != 1:
            raise InterpreterValueError(f"a shape is a list of extents, not {tensor_size!r}")
        self._primary.resize(input_index, tuple(extents.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies a value of the tensor's own type and shape into it."""
        self._primary.set(tensor_index, value)

    def invoke(self) -> None:
        """Runs the model, without the GIL."""
        self._primary.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an output, an input or a constant."""
        subgraph = self._primary if subgraph_index == 0 else self._subgraph(subgraph_index)
        return subgraph.array(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives a view of the tensor's memory. A view that is kept across a resize goes stale."""
        return lambda: self._primary.array(tensor_index).view()

    def reset_all_variables(self) -> None:
        """Zeroes the state of recurrent layers. As in LiteRT, resource variables keep their values."""
        self._primary.reset_variable_tensors()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of the `inputs` and `outputs` of each signature, by its key."""
        signatures = self._get_full_signature_list().items()
        return {key: {side: list(tensors) for side, tensors in sides.items()} for key, sides in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """A callable for a signature. The key may be left out if there is only one."""
        keys = list(self._model.signatures)
        if signature_key is None and len(keys) != 1:
            remedy = f"name one of {keys}" if keys else "use set_tensor and invoke"
            raise InterpreterValueError(f"the model has {len(keys)} signatures; {remedy}")
        return SignatureRunner(self, keys[0] if signature_key is None else signature_key)

    # These two are private in LiteRT too, but tools call them.
    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        signatures = self._model.signatures.items()
        return {key: {side: dict(facts[side]) for side in ("inputs", "outputs")} for key, facts in signatures}

    def _get_ops_details(self) -> list[Details]:
        tensors = self._primary.stored.tensors
        return [
            {
                "index": index,
                "op_name": op["op"],
                "inputs": np.array(op["inputs"], np.int32),
                "outputs": np.array(op["outputs"], np.int32),
                "operand_types": [tensors[operand].dtype.type for operand in op["inputs"] if operand >= 0],
                "result_types": [tensors[result].dtype.type for result in op["outputs"] if result >= 0],
            }
            for index, op in enumerate(self._primary.stored.operators)
        ]

    def _subgraph(self, index: int) -> Subgraph:
        if not 0 <= operator.index(index) < len(self._subgraphs):
            raise InterpreterValueError(f"there is no subgraph {index}; the model has {len(self._subgraphs)}")
        return self._subgraphs[index]


class SignatureRunner:
    """Runs one signature, from `Interpreter.get_signature_runner`. Those of one interpreter share its variables."""

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise InterpreterValueError("a runner needs an interpreter; use Interpreter.get_signature_runner")
        signatures = interpreter._model.signatures
        if signature_key not in signatures:
            raise InterpreterValueError(f"there is no signature {signature_key!r}; choose from {list(signatures)}")
        signature = signatures[signature_key]
        self._inputs: dict[str, int] = signature["inputs"]
        self._outputs: dict[str, int] = signature["outputs"]
        self._subgraph = interpreter._subgraph(signature["subgraph"])

    def __call__(self, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        """Takes every input by name, resizes the model to their shapes, and returns new arrays by name."""
        if inputs.keys() != self._inputs.keys():
            raise InterpreterValueError(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], tuple(np.shape(value)), strict=False)
        self._subgraph.allocate()
        for name, value in inputs.items():
            self._subgraph.set(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        """As the interpreter's, by the signature's names."""
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        """As the interpreter's, by the signature's names."""
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


def _read(model_path: StrPath | None, model_content: bytes | None) -> Source:
    if bool(model_path) == bool(model_content):
        raise Error("give either model_path or model_content")
    if model_content:
        if not isinstance(model_content, bytes | bytearray | memoryview):
            raise Error(f"model_content must be bytes, not {type(model_content).__name__}; for a path, use model_path")
        return Source(bytes(model_content), False, "<bytes>")
    name = os.fsdecode(encode_path(model_path, "model_path must be a path"))
    try:
        return Source(Path(name).read_bytes(), False, name.encode(errors="replace").decode())
    except OSError as error:
        raise Error(f"{name}: cannot read it: {error.strerror}; check the path") from None


def _make_subgraphs(compiler: Compiler) -> list[Subgraph]:
    graphs = compiler.model.subgraphs
    shared = SharedSession(compiler, [graph for graph in graphs if graph.key is not None])
    subgraphs = []
    for graph in graphs:
        sessions: Sessions = SessionsByShape(compiler)
        if compiler.model.has_resources:
            sessions = shared if graph.key is not None else SharedSession(compiler, [graph])
        subgraphs.append(Subgraph(graph, compiler, sessions))
    return subgraphs
