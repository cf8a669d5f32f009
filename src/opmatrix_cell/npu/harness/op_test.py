"""For ATB's elementwise kernel tests. Theirs needs a test build of ATB; this one goes through torch_atb."""

from __future__ import annotations

import unittest
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch_npu  # noqa: F401

from opmatrix_cell.npu import atb
from opmatrix_cell.npu.socs import soc_named
from opmatrix_cell.ops.tensors import spoil_free_memory

# The kernels' own numbers. Among the public operations 17 is a quantisation, so only the name is passed on.
_KERNELS = {
    3: "COS",
    4: "SIN",
    5: "NEG",
    7: "LOGICAL_NOT",
    8: "ADD",
    9: "MUL",
    10: "REALDIV",
    11: "LOGICAL_AND",
    12: "LOGICAL_OR",
    13: "LESS",
    14: "GREATER",
    15: "SUB",
    16: "TANH",
    17: "EQUAL",
}
_FAMILIES = {"910", "310P", "310B", "A2", "A3", "950", "unknown"}


def _only_on(*families: str) -> Callable[[Any], Any]:
    name = torch.npu.get_device_name(0)
    return unittest.skipUnless(soc_named(name).family in families, f"it is not meant for {name}")


only_910b = _only_on("A2", "A3")
only_910a = _only_on("910")
only_310p = _only_on("310P")
only_310b = _only_on("310B")
only_310p_and_910a = _only_on("310P", "910")
skip_910a = _only_on(*_FAMILIES - {"910"})
skip_310b = _only_on(*_FAMILIES - {"310B"})


class OpTest(unittest.TestCase):
    golden_calc: Callable[[Sequence[Any]], Sequence[Any]]
    golden_compare: Callable[[Sequence[Any], Sequence[Any]], bool]

    def set_param(self, op_name: str, op_param: Mapping[str, Any]) -> None:
        self.op_desc = {"opName": op_name, "specificParam": op_param}
        kind = _KERNELS.get(op_param.get("elewiseType", 0))
        if op_name != "ElewiseOperation" or not kind or len(op_param) > 1:
            self.skipTest(
                f"opmatrix's op_test cannot run {op_name} with {dict(op_param)}: it needs ATB's own"
            )
        self._kind = f"ELEWISE_{kind}"

    def execute(self, in_tensors: Sequence[Any], out_tensors: Sequence[Any]) -> None:
        """torch_atb makes the outputs itself, so the given ones say only what they must look like."""
        if reason := atb.why_unavailable():
            self.skipTest(reason)
        inputs = [tensor.npu() for tensor in in_tensors]
        # An output that starts as zeros would let a comparison that writes nothing pass.
        spoil_free_memory([(out.shape, str(out.dtype).removeprefix("torch.")) for out in out_tensors], "npu")
        found = [tensor.cpu() for tensor in atb.elewise(self._kind, inputs)]
        self.assertEqual([(t.dtype, t.shape) for t in found], [(t.dtype, t.shape) for t in out_tensors])
        agrees = self.golden_compare(found, self.golden_calc(in_tensors))
        self.assertTrue(agrees, f"{self._kind} differs from the test's golden_calc")
