"""Long float sums keep their digits. Taken term by term, these would be off by 5e-6."""

import numpy as np
import pytest

import tensorkiln as tk
from tflite_builder import options


@pytest.mark.parametrize("is_constant", [True, False])
def test_a_deep_product_is_near_float64(m, is_constant):
    left, right = m.floats(20, 9000, low=0), m.floats(9000, 64, low=0)
    m.op("BATCH_MATMUL", [m.input(left), right if is_constant else m.input(right)], options("BatchMatMul"))
    (got,) = tk.Session(tk.compile(m.build())).run(m.feeds).values()
    np.testing.assert_allclose(got, left.astype(np.float64) @ right.astype(np.float64), rtol=1.2e-6)
