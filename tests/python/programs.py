"""Running other programs, for the tests of packages and examples."""

import os
import re
import subprocess

from harness import ROOT

EXAMPLES = ROOT / "examples"
DIGITS = EXAMPLES / "digits" / "digits.tflite"


def output_of(*command, status=0, environment=None, **keywords):
    """Checks the exit status, and returns both streams. `environment` adds to this process's."""
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {name: str(value) for name, value in (environment or {}).items()},
        **keywords,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def dynamic_entries(binary, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", output_of("readelf", "--dynamic", binary))
