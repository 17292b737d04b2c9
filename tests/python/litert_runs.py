"""Series of runs, with changing shapes and lasting state, in LiteRT and in one compiled library."""

import tempfile

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tensorkiln as tk
from harness import assert_close


def interpreter_for(content):
    """With the reference kernels, unless the model has an operator that they lack."""
    try:
        return Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    except ValueError:
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        return Interpreter(model_content=content, experimental_op_resolver_type=kernels)


def output_of(interpreter, detail):
    """LiteRT refuses to hand out an empty tensor."""
    empty = 0 in detail["shape"]
    return np.empty(detail["shape"], detail["dtype"]) if empty else interpreter.get_tensor(detail["index"])


def litert_series(content, series):
    """The outputs for each list of feeds in turn."""
    interpreter = interpreter_for(content)
    shapes = None
    for feeds in series:
        inputs = [detail["index"] for detail in interpreter.get_input_details()]
        # Allocating again would clear the variable tensors.
        if shapes != [np.shape(feed) for feed in feeds]:
            shapes = [np.shape(feed) for feed in feeds]
            for index, shape in zip(inputs, shapes, strict=True):
                interpreter.resize_tensor_input(index, np.int32(shape))
            interpreter.allocate_tensors()
        for index, feed in zip(inputs, feeds, strict=True):
            interpreter.set_tensor(index, feed)
        interpreter.invoke()
        yield [output_of(interpreter, detail) for detail in interpreter.get_output_details()]


def varying_shapes(content, series):
    """The `shapes` option that opens each axis whose extent changes in the series."""
    names = [detail["name"] for detail in interpreter_for(content).get_input_details()]
    return {
        name: [extents[0] if len(set(extents)) == 1 else None for extents in zip(*map(np.shape, feeds), strict=True)]
        for name, *feeds in zip(names, *series, strict=True)
    }


def assert_series_matches(content, series, tolerance=1e-5, **options):
    """One library must give LiteRT's answers to all of the series. Returns its session."""
    if "dims" not in options:
        options.setdefault("shapes", varying_shapes(content, series))
    session = tk.Session(tk.compile(content, **options))
    for feeds, expected in zip(series, litert_series(content, series), strict=True):
        assert_close(session.run(feeds).values(), expected, tolerance)
    return session


def convert(function, *specs, samples=None):
    """With `samples`, which are lists of inputs, the model is quantised to int8 throughout."""
    import tensorflow as tf

    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    if samples is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: samples
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def convert_signatures(module, **signatures):
    """Keeps the module's variables as variables. Each signature is a function and its inputs' specifications."""
    import tensorflow as tf

    concrete = {
        key: tf.function(function, autograph=False).get_concrete_function(*specs)
        for key, (function, *specs) in signatures.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=concrete)
        return tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=list(signatures)).convert()
