"""find_package(Tensorkiln) and kiln_add_model, in projects of their own."""

import os
import re
import shutil

import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import kiln
from programs import DIGITS, EXAMPLES, dynamic_entries, output_of
from tensorflow_graphs import save, spec

on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="cross-compiles from x86-64")

APPLY = """
#define APPLY(name, x, y) do { \\
  kiln_instance* instance; \\
  if (name##_create(NULL, &instance) || name##_run(instance, &x, &y)) return 1; \\
  name##_destroy(instance); \\
} while (0)
"""


def program(*names):
    """Prints what each model, of one float in and one out, makes of 3."""
    headers = "".join(f'#include "{name}.h"\n' for name in names)
    calls = "".join(f'APPLY({name}, x, y); printf("%g\\n", y);\n' for name in names)
    return f"#include <stdio.h>\n{headers}{APPLY}int main(void) {{ float x = 3, y;\n{calls}}}\n"


def model(operator):
    ports = 'kiln_ir 1\nfunction "main"\n input {name="x"}\n output {name="y"}\n'
    return f"{ports}graph (%x: float32[1]) {{\n %y = {operator}(%x, %x)\n return (%y)\n}}\n"


def save_scaling(folder, factor):
    weight = tf.Variable([factor])
    save(folder, lambda x: x * weight, spec(1), tracks=weight)


class Project:
    def __init__(self, folder, prefix):
        self.source, self.binary, self.prefix = folder / "a projéct", folder / "its build", prefix

    def write(self, name, text):
        (self.source / name).parent.mkdir(parents=True, exist_ok=True)
        (self.source / name).write_text(text)

    def configure(self, commands, *options, languages="C", status=0):
        start = f"cmake_minimum_required(VERSION 3.10)\nproject(p {languages})\nfind_package(Tensorkiln REQUIRED)\n"
        self.write("CMakeLists.txt", start + commands)
        options = [f"-DCMAKE_PREFIX_PATH={self.prefix}", *options]
        return " ".join(output_of("cmake", "-S", self.source, "-B", self.binary, *options, status=status).split())

    def build(self):
        """Returns the names of the models that were compiled."""
        return sorted(re.findall(r"Compiling the model (\w+)", output_of("cmake", "--build", self.binary)))

    def run(self, name="app"):
        return output_of(self.binary / name).split()


@pytest.fixture
def project(tmp_path, c_prefix):
    return Project(tmp_path, c_prefix)


def test_the_example(c_prefix, tmp_path):
    example = c_prefix / "share" / "doc" / "tensorkiln" / "examples" / "cmake"
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    output_of("cmake", "-S", example, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={c_prefix}", flags)
    output_of("cmake", "--build", tmp_path)
    assert re.fullmatch(r"7 \((1\.00|0\.9\d)\)\n", output_of(tmp_path / "classify"))
    assert not any("kiln" in name or "digits" in name for name in dynamic_entries(tmp_path / "classify", "NEEDED"))


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_models_are_compiled_again_when_they_change(project, generator):
    project.write("2 x-y.v1.kir", model("add"))
    project.write("other.kir", model("mul"))
    project.write("notes.txt", "")
    save_scaling(project.source / "saved [1]", 10.0)
    project.write("main.c", program("model_2_x_y_v1", "square", "saved__1_"))
    commands = """
        add_executable(app main.c)
        target_link_libraries(app m)
        kiln_add_model(app "2 x-y.v1.kir")
        kiln_add_model(app other.kir NAME square SHARED OPTIONS -O1 DEPENDS notes.txt)
        kiln_add_model(app "saved [1]/")
    """
    project.configure(commands, "-G", generator)
    assert project.build() == ["model_2_x_y_v1", "saved__1_", "square"]
    assert project.run() == ["6", "9", "30"]
    assert "square.so" in dynamic_entries(project.binary / "app", "NEEDED")
    assert project.build() == []

    project.write("2 x-y.v1.kir", model("sub"))
    project.write("notes.txt", "changed")
    assert project.build() == ["model_2_x_y_v1", "square"]
    assert project.run() == ["0", "9", "30"]

    save_scaling(project.source / "retrained", 20.0)
    shutil.copytree(
        project.source / "retrained" / "variables", project.source / "saved [1]" / "variables", dirs_exist_ok=True
    )
    project.configure(commands.replace("-O1", "-O2"))
    assert project.build() == ["saved__1_", "square"]
    assert project.run() == ["0", "9", "60"]


def test_libraries_subfolders_and_generated_models(project):
    """The targets `a` and `a_b` have the models `b_c` and `c`, whose joined names would be the same."""
    project.write("add.kir", model("add"))
    project.write("mul.txt", model("mul"))
    project.write("a.c", program("b_c").replace("main", "first"))
    project.write("inner/a_b.c", program("c").replace("main", "second"))
    project.write("inner/CMakeLists.txt", "find_package(Tensorkiln REQUIRED)\nadd_library(a_b STATIC a_b.c)\n")
    project.write("main.c", "int first(void), second(void);\nint main(void) { first(); second(); }\n")
    commands = """
        add_subdirectory(inner)
        add_library(a SHARED a.c)
        set(made ${PROJECT_BINARY_DIR}/made.kir)
        add_custom_command(OUTPUT ${made} COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/mul.txt ${made})
        kiln_add_model(a ${made} NAME b_c OPTIONS)
        kiln_add_model(a_b add.kir NAME c STATIC)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE a a_b)
    """
    project.configure(commands, "-GNinja")
    project.build()
    assert project.run() == ["9", "6"]
    assert "T c_run" in output_of("nm", project.binary / "inner" / "liba_b.a")


def test_the_imported_targets_and_the_choice_of_cpu(project):
    project.write(
        "load.c",
        "#include <kiln_runtime.h>\nint main(int count, char** words) { void* handle;\n"
        "return !kiln_open_model(words[count - 1], &handle); }\n",
    )
    commands = f"""
        add_executable(try_model "{EXAMPLES}/libkiln/main.c")
        target_link_libraries(try_model PRIVATE Tensorkiln::libkiln)
        add_executable(load load.c)
        target_link_libraries(load PRIVATE Tensorkiln::runtime)
        kiln_add_model(load "{DIGITS}" TARGET host SHARED OUTPUT_VARIABLE library)
        install(FILES ${{library}} DESTINATION models)
        add_library(unlinked STATIC load.c)
        target_link_libraries(unlinked PRIVATE Tensorkiln::runtime)
        kiln_add_model(unlinked "{DIGITS}" SHARED OUTPUT_VARIABLE library NAME board)
        install(FILES ${{library}} DESTINATION models)
    """
    project.configure(commands, "-GNinja", "-DKILN_TARGET=rpi5", f"-DCMAKE_INSTALL_PREFIX={project.source}")
    output_of("cmake", "--build", project.binary, "--target", "install")
    assert "Identity, 40 bytes" in output_of(project.binary / "try_model", DIGITS)
    output_of(project.binary / "load", project.source / "models" / "digits.so")
    assert "cortex-a76" in kiln("inspect", project.source / "models" / "board.so", "--json")


@on_x86
@pytest.mark.parametrize(
    ("processor", "triple", "qemu", "choice", "cpu"),
    [
        ("aarch64", "aarch64-linux-gnu", "qemu-aarch64", "", "aarch64"),
        ("aarch64", "aarch64-linux-gnu", "qemu-aarch64", "TARGET rpi4", "rpi4"),
        ("arm", "arm-linux-gnueabihf", "qemu-arm", "", "armv7"),
    ],
)
def test_cross_compiling(project, processor, triple, qemu, choice, cpu):
    project.write("square.kir", model("mul"))
    project.write("main.c", program("square"))
    toolchain = f"""
        set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR {processor})
        set(CMAKE_C_COMPILER clang-22)
        set(CMAKE_C_COMPILER_TARGET {triple})
        set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld-22)
        set(CMAKE_FIND_ROOT_PATH /usr/{triple})
        set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
    """
    project.write("board.cmake", toolchain)
    options = ["-GNinja", "--toolchain=board.cmake", f"-DTensorkiln_DIR={project.prefix}/lib/cmake/Tensorkiln"]
    project.configure(f"add_executable(app main.c)\nkiln_add_model(app square.kir {choice})", *options)
    assert f"Compiling the model square for {cpu}\n" in output_of("cmake", "--build", project.binary)
    assert output_of(qemu, "-L", f"/usr/{triple}", project.binary / "app") == "9\n"


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("kiln_add_model(absent m.kir)", "'absent' is not an executable"),
        ("add_library(i INTERFACE)\nkiln_add_model(i m.kir)", "'i' is not an executable"),
        ("kiln_add_model(app m.kir --strict)", "unknown argument '--strict'"),
        ("kiln_add_model(app m.kir TARGET)", "TARGET needs a value"),
        ("kiln_add_model(app m.kir STATIC SHARED)", "not both"),
        ("kiln_add_model(app m.kir NAME a-b)", "must be a C identifier"),
        ("kiln_add_model(app m.kir)\nkiln_add_model(app old/m.onnx)", "already has a model called 'm'"),
        ("set(CMAKE_CROSSCOMPILING ON)\nset(CMAKE_SYSTEM_PROCESSOR mips)\nkiln_add_model(app m.kir)", "KILN_TARGET"),
    ],
)
def test_a_mistake_is_named(project, commands, message):
    assert message in project.configure(f"add_executable(app main.c)\n{commands}", languages="NONE", status=1)


def test_the_version(project):
    major, minor, _ = tk.__version__.split(".")
    project.configure(f"find_package(Tensorkiln {tk.__version__} EXACT REQUIRED)", languages="NONE")
    project.configure(f"find_package(Tensorkiln {major}.0 REQUIRED)", languages="NONE")
    refusal = project.configure(
        f"find_package(Tensorkiln {major}.{int(minor) + 1} REQUIRED)", languages="NONE", status=1
    )
    assert f"version: {tk.__version__}" in refusal
