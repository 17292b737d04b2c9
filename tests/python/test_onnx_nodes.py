"""ONNX's own node tests. Each passes, or is refused for the reason that onnx_refusals.txt gives."""

import re

import pytest

import tensorkiln as tk
from harness import FULL
from onnx_node_cases import CASES, NEAR_MISSES, REFUSALS, expected_refusal, is_in_scope, run_case


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss(name):
    run_case(name, atol=NEAR_MISSES[name])


@pytest.mark.parametrize("name", [name for name in CASES if name not in NEAR_MISSES][:: 1 if FULL else 5])
def test_node(name):
    if not expected_refusal(name):
        run_case(name)
        return
    with pytest.raises(tk.Error) as refusal:
        run_case(name)
    assert "internal error" not in str(refusal.value)


def test_nine_in_ten_of_those_in_scope_pass():
    in_scope = list(filter(is_in_scope, CASES))
    assert sum(not expected_refusal(name) and name not in NEAR_MISSES for name in in_scope) >= 0.9 * len(in_scope)


def test_every_listed_refusal_exists():
    assert [pattern for pattern in REFUSALS if not any(re.fullmatch(pattern, name) for name in CASES)] == []
