"""What editors, type checkers and other versions of Python see of the package."""

import ast
import importlib
import inspect
import pkgutil
import typing
from pathlib import Path

import pytest

import tensorkiln as tk
from tensorkiln import _native

PACKAGE = Path(tk.__file__).parent
PUBLIC_MODULES = ["tensorkiln"] + [
    module.name
    for module in pkgutil.walk_packages(tk.__path__, "tensorkiln.")
    if "._" not in module.name
    if not module.name.endswith("libkiln")
]


def public_things(module):
    """Functions, classes and their members, by name."""
    for name in getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")]):
        thing = getattr(module, name)
        if not callable(thing) or not thing.__module__.startswith("tensorkiln"):
            continue
        yield name, thing
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            if inspect.isfunction(function) and (not key.startswith("_") or key == "__call__"):
                yield f"{name}.{key}", function


def test_the_walk_finds_the_adapters():
    assert {"tensorkiln.compat.litert", "tensorkiln.compat.onnxruntime", "tensorkiln.serve"} <= set(PUBLIC_MODULES)
    assert {"compile", "Session.run", "Library.inputs"} <= dict(public_things(tk)).keys()


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_every_public_name_has_a_docstring_and_types(name):
    module = importlib.import_module(name)
    assert module.__doc__
    for label, thing in public_things(module):
        # Dataclasses and named tuples make one up from their fields.
        assert thing.__doc__, label
        assert not thing.__doc__.startswith(f"{label}("), label
        if not inspect.isclass(thing):
            parameters = inspect.signature(thing).parameters.keys() - {"self", "cls"}
            assert typing.get_type_hints(thing).keys() == parameters | {"return"}, label


def test_the_stub_lists_what_the_extension_has():
    def defined(body):
        return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    assert (PACKAGE / "py.typed").exists()
    stub = defined(ast.parse((PACKAGE / "_native.pyi").read_text()).body)
    assert stub.keys() == public(vars(_native))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert public(defined(node.body)) == public(vars(getattr(_native, name))), name


def test_one_build_serves_python_3_10():
    assert Path(_native.__file__).name == "_native.abi3.so"
    for source in PACKAGE.rglob("*.py"):
        ast.parse(source.read_text(), source.name, feature_version=(3, 10))
