"""Runs what the README and the first page of the manual tell a newcomer to type, and the remaining examples."""

import os
import re
import shutil
import sys

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL, ROOT
from programs import DIGITS, EXAMPLES, output_of

# These build or install Tensorkiln itself. `./dev check-packages` tries them.
SETTING_UP = re.compile(r"^(\./dev |.*dist/tensorkiln-).*$", re.MULTILINE)
PAGES = [ROOT / "README.md", ROOT / "docs" / "getting-started.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page(page, c_prefix, tmp_path):
    """Each `sh` and `python` block must succeed, and print what the `text` block after it shows, figures apart."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    (tmp_path / ".local").symlink_to(c_prefix)
    environment = {"HOME": tmp_path, "PATH": f"{tmp_path}/.local/bin:{os.environ['PATH']}"}
    interpreters = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    assert {"sh", "python"} <= {language for language, _ in blocks}

    def words(text):
        return " ".join(re.sub(r"\d+\.\d+", "N", text).split())

    printed = ""
    for language, text in blocks:
        if language == "text":
            assert words(text) in words(printed)
        else:
            printed = output_of(
                *interpreters[language], SETTING_UP.sub("", text), cwd=tmp_path, environment=environment
            )


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[docs/(\S+)\]\(docs/\1\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert {page.name for page in (ROOT / "docs").glob("*.md")} <= set(listed)


def test_the_cluster_example(tmp_path):
    printed = output_of(sys.executable, EXAMPLES / "cluster.py", "--models", DIGITS, "--budget", "1s", cwd=tmp_path)
    assert "3 libraries are in libraries; tuned, digits is" in printed
    made = {path.name for path in (tmp_path / "libraries").glob("*.so")}
    assert made == {"digits-rpi4.so", "digits-rpi5.so", "digits-graviton3.so"}


@pytest.mark.skipif(not FULL, reason="trains a model")
def test_the_demos_model_can_be_trained_again(tmp_path):
    output_of(sys.executable, shutil.copy(EXAMPLES / "digits" / "train.py", tmp_path))
    (scores,) = tk.Session(tk.compile(tmp_path / "digits.tflite")).run([np.load(tmp_path / "three.npy")]).values()
    assert scores.argmax() == 3
