"""For a rehearsal on the CPU: the parts of `torch_npu.testing` that operator tests use."""

from __future__ import annotations

import os
import random
import unittest
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch

run_tests = unittest.main


def _array(value: Any) -> Any:
    if not torch.is_tensor(value):
        return np.asarray(value)
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, np.ndarray, np.generic, Number))


class TestCase(unittest.TestCase):
    precision = 1e-5
    npu_device = "npu:0"

    def setUp(self) -> None:
        seed = int(os.environ.get("SEED", 666))
        torch.manual_seed(seed)
        random.seed(seed)

    def assertEqual(self, first: Any, second: Any, prec: Any = None, message: str = "", **_: Any) -> None:  # type: ignore[override]
        """An absolute tolerance, whatever the dtypes."""
        if isinstance(prec, str):
            prec, message = None, prec
        if _is_numeric(first) and _is_numeric(second):
            x, y = _array(first), _array(second)
            super().assertEqual(x.shape, y.shape, message)
            tolerance = self.precision if prec is None else prec
            np.testing.assert_allclose(x.astype(complex), y.astype(complex), 0, tolerance, err_msg=message)
        elif all(isinstance(value, (list, tuple, np.ndarray, torch.Tensor)) for value in (first, second)):
            super().assertEqual(len(first), len(second), message)
            for x, y in zip(first, second):
                self.assertEqual(x, y, prec, message)
        else:
            super().assertEqual(first, second, message)

    def assertRtolEqual(self, x: Any, y: Any, prec: float = 1e-4, prec16: float = 1e-3, **_: Any) -> None:
        """Fails if too many elements are off in absolute terms, and too many in relative terms as well."""
        if isinstance(x, (list, tuple)):
            super().assertEqual(len(x), len(y))
            for pair in zip(x, y):
                self.assertRtolEqual(*pair, prec=prec, prec16=prec16)
            return
        is_half = str(getattr(x, "dtype", "")).endswith("float16")
        x, y, limit = _array(x), _array(y), prec16 if is_half else prec
        super().assertEqual((x.shape, x.dtype), (y.shape, y.dtype))
        if x.dtype == bool:
            np.testing.assert_array_equal(x, y)
            return
        np.testing.assert_array_equal(np.isnan(x), np.isnan(y), "NaN is in different places")
        with np.errstate(invalid="ignore"):
            error = np.abs(x.astype(complex) - y)
            absolute, relative = error > limit, error > limit * np.maximum(np.abs(x), np.abs(y))
        off = min(absolute.sum(), (relative | np.isinf(error)).sum())
        self.assertLessEqual(off, x.size * limit, f"{off} of {x.size} elements differ by more than {limit}")


def create_common_tensor(item: Sequence[Any], minValue: float, maxValue: float, device: Any = None) -> Any:
    """The item is a NumPy dtype, a format and a shape. The CPU has no formats."""
    values = torch.from_numpy(np.random.uniform(minValue, maxValue, item[2]).astype(item[0]))
    return values, values.clone()


def get_npu_device() -> str:
    return TestCase.npu_device
