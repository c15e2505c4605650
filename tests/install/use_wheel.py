"""A first use of an installed package, with NumPy alone, on any system."""

import tempfile
from pathlib import Path

import numpy as np

import tilewright as tw

a = np.arange(60, dtype=np.float32).reshape(6, 10)
np.testing.assert_array_equal(tw.matmul(a, a.T), a @ a.T)
np.testing.assert_allclose(tw.softmax(a).sum(axis=1), 1, rtol=1e-6)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "é模.gguf"
    tw.write_gguf(path, {"general.name": "é模"}, {})
    assert path.exists()
    assert tw.read_gguf(path).metadata["general.name"] == "é模"
