"""For the inductor tests of torch_npu, whose `testutils` module is not in its wheel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch_npu  # noqa: F401
from torch.testing._internal.common_utils import TestCase

_WIDE = 16384


class TestUtils(TestCase):  # type: ignore[misc]
    # Tests are named after these values, so they are the ones that upstream has.
    _pointwise_demo_shapes = ((1024, 32), (8, 16, 256, 32))
    _test_dtypes = ("float32", "int32", "float16", "bfloat16", "int64")
    _reduction_extest_dim4d = (-1, -2, 1, 0)
    _reduction_extest_shape4d = tuple(
        tuple(_WIDE if axis == wide else 8 for axis in range(4)) for wide in (3, 2, 1, 0)
    )
    _reduction_extest_SDbinding = tuple(zip(_reduction_extest_shape4d, _reduction_extest_dim4d))

    @staticmethod
    def _generate_tensor(shape: Sequence[int], dtype: str, floatPOSIFLAG: int = 0) -> Any:
        """Drawn on the CPU, so that every cell gets the same values."""
        if dtype in ("float16", "bfloat16", "float32"):
            values = torch.rand(shape) * 1000 if floatPOSIFLAG else torch.randn(shape) * 2000
        elif dtype in ("int32", "int64", "bool"):
            values = torch.randint(2 if dtype == "bool" else 2000, shape)
        else:
            raise ValueError(f"_generate_tensor cannot draw {dtype}")
        return values.to(getattr(torch, dtype)).to("npu")
