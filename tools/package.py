"""Makes the wheel, the source distribution and the C archive from a finished build. `./dev package` runs this.

Usage: package.py BUILD_FOLDER DIST_FOLDER
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from notices import output_of, third_party_notices

ROOT = Path(__file__).resolve().parents[1]
NOTICES = "LICENSE-THIRD-PARTY"
MOST_WHEEL_BYTES = 60_000_000
# The wheel's build shares these with the finished one, and so finds every object in the compiler's cache.
SHARED_SETTINGS = ["CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "KILN_ACL_ROOT"]


class PackageError(Exception):
    pass


def read_settings(build: Path) -> dict[str, str]:
    settings = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE))
    if settings["CMAKE_BUILD_TYPE"] != "Release" or settings["KILN_SANITIZER"] or settings["CMAKE_CXX_FLAGS"]:
        raise PackageError(f"{build} is not a plain release build")
    return settings


def build_distribution(kind: str, source: Path, folder: Path, *options: str) -> Path:
    command = [sys.executable, "-m", "build", kind, "--no-isolation", "--outdir", str(folder), *options]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    before = set(folder.iterdir())
    subprocess.run(command, check=True, cwd=source, env=environment | {"CCACHE_BASEDIR": str(source)})
    (made,) = set(folder.iterdir()) - before
    return made


def make_wheel(sdist: Path, settings: dict[str, str], notices: str, folder: Path) -> Path:
    """From the source distribution, which proves that to be whole."""
    with tempfile.TemporaryDirectory() as source:
        output_of("tar", "--extract", "--file", sdist, "--directory", source, "--strip-components=1")
        Path(source, NOTICES).write_text(notices, encoding="utf-8")
        options = [f"-Ccmake.define.{name}={settings[name]}" for name in SHARED_SETTINGS if name in settings]
        return build_distribution("--wheel", Path(source).resolve(), folder, "-Cbuild-dir=build", *options)


def tag_wheel(wheel: Path) -> Path:
    """Gives the wheel the oldest platform that auditwheel confirms."""
    audit = json.loads(output_of(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    tag = audit["overall_tag"]
    if not tag.startswith("manylinux"):
        raise PackageError(f"the wheel is not self-contained; auditwheel says:\n{json.dumps(audit, indent=2)}")
    name = output_of(sys.executable, "-m", "wheel", "tags", "--remove", "--platform-tag", tag, wheel).strip()
    wheel = wheel.with_name(name)
    if wheel.stat().st_size > MOST_WHEEL_BYTES:
        raise PackageError(f"the wheel has {wheel.stat().st_size} bytes, and may have {MOST_WHEEL_BYTES}")
    return wheel


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def make_c_archive(build: Path, version: str, notices: str, folder: Path) -> Path:
    name = f"tensorkiln-{version}-linux-{os.uname().machine}"
    path = folder / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, name)
        output_of("cmake", "--install", build, "--component", "c", "--strip", "--prefix", prefix)
        (prefix / "share" / "doc" / "tensorkiln" / NOTICES).write_text(notices, encoding="utf-8")
        with tarfile.open(path, "w:gz", compresslevel=6) as archive:
            archive.add(prefix, name, filter=without_owner)
    return path


def make_packages(build: Path, dist: Path) -> list[Path]:
    """Earlier packages stay in `dist` until all the new ones are whole."""
    settings = read_settings(build)
    notices = third_party_notices(build, settings["KILN_CLANGXX"])
    dist.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=dist, prefix=".partial-") as partial:
        folder = Path(partial)
        sdist = build_distribution("--sdist", ROOT, folder)
        wheel = tag_wheel(make_wheel(sdist, settings, notices, folder))
        archive = make_c_archive(build, settings["CMAKE_PROJECT_VERSION"], notices, folder)
        for earlier in (*dist.glob("tensorkiln-*.whl"), *dist.glob("tensorkiln-*.tar.gz")):
            earlier.unlink()
        return [path.replace(dist / path.name) for path in (wheel, sdist, archive)]


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    os.umask(0o022)
    try:
        packages = make_packages(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
    except (PackageError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"package: {error}")
    for path in packages:
        print(f"{path.stat().st_size / 1e6:6.1f} MB  {os.path.relpath(path)}")


if __name__ == "__main__":
    main()
