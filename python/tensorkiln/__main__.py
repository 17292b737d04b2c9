"""`kiln` and `python -m tensorkiln`: hands the process over to the native command."""

import os
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).with_name("kiln")
    os.execv(command, ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
