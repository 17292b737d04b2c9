"""Gathers the licences of everything that a build compiled or linked into the packages.

Ninja knows which headers and archives went in, and dpkg knows whose they are, so there is no list to keep up.
"""

import importlib.metadata
import re
import subprocess
from pathlib import Path

# Asked of the compiler, which adds them to a link by itself.
IMPLIED_ARCHIVES = ["libstdc++.a", "libgcc.a", "libgcc_eh.a", "libc_nonshared.a"]
# Their headers only declare what the system provides at run time.
SYSTEM_INTERFACES = {"linux"}
COMMON_LICENCE = re.compile(r"/usr/share/common-licenses/[\w.+-]*\w")
RULE = "=" * 100


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def system_files(build: Path, compiler: str) -> set[Path]:
    """The headers and archives under /usr that libkiln was made from."""
    inputs = output_of("ninja", "-C", build, "-t", "inputs", "kiln").splitlines()
    objects = [name for name in inputs if name.endswith(".o")]
    headers = [line.strip() for line in output_of("ninja", "-C", build, "-t", "deps", *objects).splitlines()]
    archives = [name for name in inputs if name.endswith(".a")]
    archives += [output_of(compiler, f"-print-file-name={name}").strip() for name in IMPLIED_ARCHIVES]
    files = {(build / name).resolve() for name in {*headers, *archives} if name}
    return {path for path in files if path.is_relative_to("/usr") and not path.is_relative_to(build.parent)}


def debian_notices(files: set[Path]) -> dict[str, str]:
    """The copyright file of each source package that owns one of `files`, by its name and version."""
    # Other lines tell of diversions.
    owners = set(re.findall(r"^([^\s,]+)(?:, \S+)*: /", output_of("dpkg-query", "--search", *files), re.MULTILINE))
    fields = "--showformat=${Package} ${source:Package} ${source:Upstream-Version}\n"
    return {
        f"{source} {version}": Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
        for package, source, version in map(str.split, output_of("dpkg-query", "--show", fields, *owners).splitlines())
        if source not in SYSTEM_INTERFACES
    }


def numpy_notice() -> dict[str, str]:
    """NumPy's own licence. After a rule, its file goes on about libraries that only its wheels hold."""
    numpy = importlib.metadata.distribution("numpy")
    text = numpy.read_text("licenses/LICENSE.txt") or numpy.read_text("LICENSE.txt")
    if text is None:
        raise FileNotFoundError(f"NumPy {numpy.version} is installed without its licence")
    return {f"NumPy {numpy.version} (headers, in the Python package only)": text.partition("\n----")[0]}


def third_party_notices(build: Path, compiler: str) -> str:
    notices = dict(sorted(debian_notices(system_files(build, compiler)).items())) | numpy_notice()
    contents = "".join(f"  {title}\n" for title in notices)
    cited = {path for text in notices.values() for path in COMMON_LICENCE.findall(text)}
    notices |= {path: Path(path).read_text(encoding="utf-8") for path in sorted(cited) if Path(path).is_file()}
    return (
        f"Tensorkiln's binaries hold code from these projects:\n\n{contents}\n"
        "Their notices follow, as Debian and NumPy give them, and then the licences that those cite.\n"
        "A notice covers its whole project, of which Tensorkiln may use a small part.\n"
    ) + "".join(f"\n{RULE}\n{title}\n{RULE}\n\n{text.strip()}\n" for title, text in notices.items())
