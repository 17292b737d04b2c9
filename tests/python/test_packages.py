"""What the wheel and the C archive hold. `./dev check-packages` tries them on a bare system."""

import os
import re
import shlex
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import BUILD, FULL, KILN, ROOT, kiln, litert
from programs import DIGITS, EXAMPLES, dynamic_entries, output_of

VERSION = re.search(r"project\(tensorkiln VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
MACHINE = os.uname().machine
OLDEST_GLIBC = 34
on_x86 = pytest.mark.skipif(MACHINE != "x86_64", reason="is known for x86-64 only")


def pkg_config(prefix, *options):
    return output_of("pkg-config", *options, "tensorkiln", environment={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})


def test_one_version_feeds_everything(c_prefix):
    assert tk.__version__ == VERSION
    assert kiln("--version") == output_of(c_prefix / "bin" / "kiln", "--version") == f"kiln {VERSION}\n"
    assert pkg_config(c_prefix, "--modversion") == f"{VERSION}\n"
    library = c_prefix / "lib" / "libkiln.so"
    assert library.resolve().name == f"libkiln.so.{VERSION}"
    assert dynamic_entries(library, "SONAME") == [f"libkiln.so.{VERSION.split('.')[0]}"]


def test_the_binaries_need_only_the_c_library(c_prefix):
    binaries = [c_prefix / "bin" / "kiln", c_prefix / "lib" / "libkiln.so", KILN, KILN.with_name("libkiln.so")]
    for binary in binaries:
        assert all(re.match(r"(libkiln|libc|libm)\.so|ld-linux", name) for name in dynamic_entries(binary, "NEEDED"))
    for binary in [*binaries, tk._native.__file__]:
        needed = re.findall(r"Name: GLIBC_2\.(\d+)", output_of("readelf", "--version-info", binary))
        assert max(map(int, needed)) <= OLDEST_GLIBC, binary
    exported = output_of("nm", "-D", "--defined-only", "-j", c_prefix / "lib" / "libkiln.so").split()
    assert {name.split("_")[0] for name in exported} == {"kiln"}


def test_the_c_package_names_no_folder_of_this_machine(c_prefix):
    for path in (c_prefix / "lib").rglob("*"):
        if path.suffix in (".cmake", ".pc"):
            assert not any(str(folder) in path.read_text() for folder in (BUILD, c_prefix.parent)), path
    assert dynamic_entries(c_prefix / "bin" / "kiln", "RUNPATH") == ["$ORIGIN/../lib"]
    assert dynamic_entries(c_prefix / "lib" / "libkiln.so", "RUNPATH") == []
    if (KILN.parent / "aarch64" / "libkiln_acl.so").exists():
        assert dynamic_entries(c_prefix / "lib" / "aarch64" / "libkiln_acl.so", "RUNPATH") == []


def test_the_example_checks_compiles_and_runs_from_c(c_prefix, tmp_path, m):
    program = tmp_path / "try_model"
    flags = [*shlex.split(pkg_config(c_prefix, "--cflags", "--libs")), "-std=c99", "-pedantic", "-Wall", "-Werror"]
    search_path = "-Wl,-rpath," + pkg_config(c_prefix, "--variable=libdir").strip()
    output_of("gcc", EXAMPLES / "libkiln" / "main.c", *flags, search_path, "-o", program)

    verdict, scores = output_of(program, DIGITS, '{"opt_level": 2}').splitlines()
    assert verdict == f"Tensorkiln {VERSION} compiles {DIGITS}"
    (expected,) = litert(DIGITS.read_bytes(), [np.zeros((1, 8, 8, 1), np.float32)])
    np.testing.assert_allclose(np.float32(scores.removeprefix("Identity, 40 bytes:").split()), expected[0], atol=1e-5)

    m.op("RANDOM_UNIFORM", [m.input(np.int32([2]))])
    (tmp_path / "random.tflite").write_bytes(m.build())
    assert "RANDOM_UNIFORM" in output_of(program, tmp_path / "random.tflite", status=1)
    assert "No such file" in output_of(program, tmp_path / "absent.tflite", status=2)


def test_the_notices_name_what_is_linked(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from notices import third_party_notices

    text = third_party_notices(BUILD, "clang++-22")
    titles = re.findall(r"^={9,}\n(\S+).*\n=", text, re.MULTILINE)
    linked = "llvm-toolchain-22 gcc-12 zlib libzstd flatbuffers protozero cli11 nlohmann-json3 fmtlib libstb xxhash"
    assert {*linked.split(), "NumPy", "/usr/share/common-licenses/Apache-2.0"} <= set(titles)
    assert "googletest" not in titles
    assert "Gilles Vollant" in text


@on_x86
def test_a_library_of_the_first_release_still_runs():
    """Never make this file again. Release 0.1.0 compiled it from examples/two_models/thicken.kir, for x86-64."""
    library = Path(__file__).with_name("thicken-0.1.0.so")
    image = np.random.default_rng(0).random((1, 8, 8, 1), np.float32)
    expected = image.copy()
    expected[:, :, :-1] = np.maximum(image[:, :, :-1], image[:, :, 1:])
    np.testing.assert_array_equal(tk.Session(library).run({"image": image})["thickened"], expected)
    assert "thickened" in kiln("inspect", library)


def test_install_refuses_a_managed_python(tmp_path):
    if not list(Path("/usr/lib").glob("python3*/EXTERNALLY-MANAGED")):
        pytest.skip("this system's Python is not marked as managed")
    refusal = output_of(
        ROOT / "dev", "install", "--build-dir", tmp_path / "b", status=2, environment={"PATH": "/usr/bin"}
    )
    assert "python3 -m venv" in refusal
    assert not (tmp_path / "b").exists()


@pytest.mark.skipif(not FULL, reason="builds the wheel")
def test_the_packages(tmp_path):
    dist = tmp_path / "dist"
    dist.mkdir()
    (dist / "tensorkiln-0.0.1.tar.gz").touch()
    output_of(sys.executable, ROOT / "tools" / "package.py", BUILD, dist)
    wheel = dist / f"tensorkiln-{VERSION}-cp310-abi3-manylinux_2_{OLDEST_GLIBC}_{MACHINE}.whl"
    archive = dist / f"tensorkiln-{VERSION}-linux-{MACHINE}.tar.gz"
    assert set(dist.iterdir()) == {wheel, archive, dist / f"tensorkiln-{VERSION}.tar.gz"}

    with zipfile.ZipFile(wheel) as files:
        sources = ROOT / "python"
        assert {
            str(path.relative_to(sources)) for path in sources.glob("tensorkiln/**/*.py*") if path.suffix != ".pyc"
        } <= set(files.namelist())
    with tarfile.open(archive) as files:
        assert {(member.uid, member.uname) for member in files} == {(0, "")}
    unpacked = tmp_path / "unpacked"
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "-t", unpacked, wheel)
    output_of("tar", "-xf", archive, "-C", unpacked)
    assert len(list(unpacked.rglob("LICENSE"))) == len(list(unpacked.rglob("LICENSE-THIRD-PARTY"))) == 2

    local_paths = [os.fsencode(f"{folder}/") for folder in (BUILD, ROOT / "src", os.environ["KILN_DEV_HOME"])]
    for path in unpacked.rglob("*"):
        if path.is_file() and not path.is_symlink() and (content := path.read_bytes()).startswith(b"\x7fELF"):
            assert ".symtab" not in output_of("readelf", "--sections", path), path
            assert not any(local in content for local in local_paths), path

    installed = {"PYTHONPATH": unpacked}
    assert output_of(sys.executable, "-c", "import tensorkiln as t; print(*t.__path__)", environment=installed) == (
        f"{unpacked}/tensorkiln\n"
    )
    for command in (unpacked / "bin" / "kiln", *unpacked.glob("tensorkiln-*/bin/kiln")):
        output_of(command, "verify", DIGITS, "--no-cache", environment=installed)
