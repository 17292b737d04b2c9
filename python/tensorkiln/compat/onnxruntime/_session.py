import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tensorkiln._compile import Library, Source, read_source
from tensorkiln._errors import Error
from tensorkiln._paths import StrPath
from tensorkiln.compat.onnxruntime._binding import IOBinding, OrtValue
from tensorkiln.compat.onnxruntime._errors import BadTypeError, Fail, InvalidArgument, InvalidProtobuf, NoSuchFile
from tensorkiln.compat.onnxruntime._model import Declaration, ModelMetadata, NodeArg, StoredModel
from tensorkiln.compat.onnxruntime._options import (
    PROVIDER,
    RunOptions,
    SessionOptions,
    check_providers,
    count_threads,
    warn_of_unwritten_files,
)
from tensorkiln.compat.onnxruntime._runner import Runner


class InferenceSession:
    """Runs an `.onnx` model, which is compiled here or taken from the cache. Several threads may run it at once.

    Args:
        path_or_bytes: The model's file, or its bytes.
        sess_options: A `SessionOptions`, or ONNX Runtime's own.
        providers: Any but `CPUExecutionProvider` gives a warning, and the CPU runs the model.
        provider_options: Changes nothing; nor do ONNX Runtime's further keywords.
        compile_options: Keywords for `tensorkiln.compile`, such as `records`. ONNX Runtime has no such thing.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[Any, Any]]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        compile_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(self._options, "intra_op_num_threads"):
            raise BadTypeError(f"sess_options must be a SessionOptions, not {type(sess_options).__name__}")
        check_providers(providers)
        warn_of_unwritten_files(self._options)
        source = _read(path_or_bytes)
        try:
            self._model = StoredModel(source, getattr(self._options, "_dims", {}))
        except Error as error:
            raise InvalidProtobuf(str(error)) from None
        self._threads = count_threads(self._options)
        self._runner = Runner(self._model, self._threads, dict(compile_options or {}))
        self._pools_by_process: dict[int, ThreadPoolExecutor] = {}  # A forked child lacks its parent's threads.
        self._output_names = [output.name for output in self._model.outputs]
        self._outputs = self._complete_outputs()

    @property
    def libraries(self) -> list[Library]:
        """Those that the session has compiled and still holds. ONNX Runtime has no such thing."""
        return self._runner.libraries()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        """Takes arrays by name. Returns the outputs that are named, in that order, or else all."""
        names = self._check_request(output_names, run_options)
        results = self._runner.run(input_feed)
        return [results[name] for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread then calls `callback(outputs, user_data, "")`, or with `[]` and the error."""
        feeds = dict(input_feed)

        def run_and_call_back() -> None:
            try:
                outputs, failure = self.run(output_names, feeds, run_options), ""
            except Exception as error:  # The caller waits for the callback, whatever went wrong.
                outputs, failure = [], str(error) or type(error).__name__
            callback(outputs, user_data, failure)

        pool = self._pools_by_process.setdefault(os.getpid(), ThreadPoolExecutor(self._threads))
        # Asking for the result logs what the callback raised, which nobody else would see.
        pool.submit(run_and_call_back).add_done_callback(Future.result)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with `OrtValue` in place of arrays."""
        feeds = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return [OrtValue(array) for array in self.run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        """A new binding, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on what is bound, and leaves the outputs in the binding."""
        if not iobinding._outputs:
            raise InvalidArgument("no output is bound; call bind_output")
        names = self._check_request(list(iobinding._outputs), run_options)
        out = {name: array for name, array in iobinding._outputs.items() if array is not None}
        results = self._runner.run(iobinding._inputs, out)
        iobinding._results = [results[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that must be fed."""
        return [declared.as_node_arg() for declared in self._model.inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` gives them."""
        return [declared.as_node_arg() for declared in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The weights that may be fed too. The first run that feeds some compiles another library."""
        return [declared.as_node_arg() for declared in self._model.overridable.values()]

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, descriptions and custom metadata."""
        return self._model.metadata

    def get_session_options(self) -> SessionOptions:
        """Those that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """Only the CPU's."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU's provider has none."""
        return {PROVIDER: {}}

    def set_providers(self, providers: Sequence[Any] | None = None, provider_options: Any = None) -> None:
        """Warns of any but the CPU's, which goes on running the model."""
        check_providers(providers)

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty since none is written."""
        return ""

    def disable_fallback(self) -> None:
        """Does nothing, since there is one provider."""

    def enable_fallback(self) -> None:
        """Does nothing, since there is one provider."""

    def _check_request(self, names: Sequence[str] | None, options: RunOptions | None) -> Sequence[str]:
        if options is not None and options.terminate:
            raise Fail("the run's options say to terminate; clear that flag")
        if not names:
            return self._output_names
        if isinstance(names, str):
            raise BadTypeError(f"output_names must be a list; write [{names!r}]")
        for name in names:
            if name not in self._output_names:
                raise InvalidArgument(
                    f"{self._model.source.name}: there is no output {name!r}; the outputs are {self._output_names}"
                )
        return names

    def _complete_outputs(self) -> list[Declaration]:
        """What the file leaves unsaid about an output's type or rank comes from the library."""
        library = self._runner.general
        if library is None or all(o.shape is not None and o.type != "undefined" for o in self._model.outputs):
            return self._model.outputs
        summary = library.summary
        spellings = {
            compiled: stated
            for port in summary["inputs"]
            if port["name"] in self._model.inputs
            for compiled, stated in zip(port["shape"], self._model.inputs[port["name"]].shape or (), strict=False)
        }
        ports = {port["name"]: port for port in summary["outputs"]}

        def complete(output: Declaration) -> Declaration:
            port = ports[output.name]
            inferred = [extent if isinstance(extent, int) else spellings.get(extent) for extent in port["shape"]]
            return Declaration(output.name, port["dtype"], inferred if output.shape is None else output.shape)

        return [complete(output) for output in self._model.outputs]


def _read(model: StrPath | bytes) -> Source:
    if isinstance(model, str | os.PathLike):
        if not Path(model).exists():
            raise NoSuchFile(f"{os.fspath(model)}: there is no such file; check the path")
        # A later run may compile again, from another working folder.
        return read_source(Path(model).absolute())
    if not isinstance(model, bytes):
        raise BadTypeError(f"the model must be a path or bytes, not {type(model).__name__}; use SerializeToString")
    return read_source(model)
