"""The rules of docs/architecture.md about which folder may include which."""

import re

from harness import ROOT

LAYERS = """support target ir interpret passes tosa import kernel plan codegen offload load remote driver io report tune
serve capi cli""".split()


def includes(pattern):
    for source in ROOT.glob(pattern):
        if source.suffix in (".cpp", ".h", ".c"):
            for name in re.findall(r'^#include [<"](.+?)[>"]', source.read_text(), re.MULTILINE):
                yield source.relative_to(ROOT), name


def test_every_folder_has_its_place():
    assert sorted(LAYERS) == sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())


def test_a_folder_includes_only_those_before_it():
    for source, name in includes("src/*/**/*"):
        assert ".." not in name, source
        if (folder := name.split("/")[0]) in LAYERS:
            assert LAYERS.index(folder) <= LAYERS.index(source.parts[1]), f"{source} includes {name}"


def test_llvm_stays_in_codegen_and_out_of_the_generators():
    knows_llvm = {"dim_code.h", "emitter_state.h", "entry_code.h", "machine.h"}
    for source, name in includes("src/*/**/*"):
        if name.startswith(("llvm", "lld")) or name.removeprefix("codegen/") in knows_llvm:
            assert source.parts[1] == "codegen", f"{source} includes {name}"
            assert source.suffix != ".h" or source.name in knows_llvm, f"{source} includes {name}"


def test_loading_needs_no_compiler():
    assert {name.split("/")[0] for _, name in includes("src/load/*")} & set(LAYERS) <= {
        "support",
        "target",
        "ir",
        "load",
    }


def test_the_runtime_is_freestanding_and_apart_from_the_interpreter():
    own = {path.name for path in (ROOT / "runtime").iterdir()}
    freestanding = {"kiln_runtime.h", "stddef.h", "stdint.h", "vulkan/vulkan_core.h"}
    assert {name for _, name in includes("runtime/**/*")} <= own | freestanding
    for source, name in includes("src/*/**/*"):
        assert not (name.startswith("runtime/") and source.parts[1] == "interpret"), source
        assert not (name.startswith("interpret/") and source.parts[1] in ("kernel", "plan", "codegen")), source
