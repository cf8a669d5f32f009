"""Kinds of wrong kernel. Each wraps the real call, and returns None where it has nothing to get wrong."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from opmatrix_cell.ops import tensors
from opmatrix_cell.ops.trial import Trial


class Call(NamedTuple):
    op: str
    trial: Trial
    arguments: list[Any]

    @property
    def source(self) -> str:
        return self.trial.source

    @property
    def by_name(self) -> dict[str, Any]:
        return dict(zip(self.trial.names, self.arguments, strict=True))

    def run(self, source: str = "", arguments: list[Any] | None = None) -> list[Any]:
        function = tensors.function(source or self.source, self.trial.names)
        return tensors.flatten(function(*(self.arguments if arguments is None else arguments)))

    def named(self, prefix: str) -> list[Any]:
        return [tensor for name, tensor in self.by_name.items() if name.startswith(prefix)]


Kernel = Callable[[Call], "list[Any] | None"]
# By name: the mode that it is planted in, and the kernel.
KINDS: dict[str, tuple[str, Kernel]] = {}
WRITES_TO_INPUT = "writes to its input"


def kind(name: str, mode: str = "eager") -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KINDS[name] = mode, kernel
        return kernel

    return register


def on_inputs(name: str, applies: Callable[[Any], bool], change: Callable[[Any], Any]) -> None:
    @kind(name)
    def kernel(call: Call) -> list[Any] | None:
        if not any(map(applies, call.arguments)):
            return None
        return call.run(arguments=[change(x) if applies(x) else x for x in call.arguments])


def on_last_output(name: str, change: Callable[[Any], Any], mode: str = "eager") -> None:
    @kind(name, mode)
    def kernel(call: Call) -> list[Any] | None:
        *others, last = call.run()
        changed = change(last)
        return None if changed.dtype == last.dtype and torch.equal(changed, last) else [*others, changed]


def by_rewriting(name: str, table: dict[str, tuple[str, str]]) -> None:
    @kind(name)
    def kernel(call: Call) -> list[Any] | None:
        source = re.sub(*table[call.op], call.source) if call.op in table else call.source
        return None if source == call.source else call.run(source)


def through(dtype: Any) -> Callable[[Any], Any]:
    return lambda x: x.to(dtype).to(x.dtype)


def ten_bit_mantissa(x: Any) -> Any:
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)


def overwrite(x: Any, start: int) -> Any:
    flat = x.flatten().clone()
    flat[start:] = 0
    return flat.reshape(x.shape)


def last_element_wrong(x: Any) -> Any:
    flat = x.flatten().clone()
    flat[-1:] = ~flat[-1:] if x.dtype == torch.bool else flat[-1:] + 1
    return flat.reshape(x.shape)


def floats_only(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: change(x) if x.is_floating_point() else x


def is_a(dtype: Any) -> Callable[[Any], bool]:
    return lambda x: bool(x.dtype == dtype)


def packed(x: Any) -> Any:
    """Reads memory as if it were contiguous."""
    strides, _, _ = tensors.geometry(tuple(x.shape), "contiguous")
    return x.as_strided(x.shape, strides)


on_last_output("writes zeros", torch.zeros_like)
on_last_output("last element wrong", last_element_wrong)
on_last_output(
    "skips the tail after the last vector", lambda x: overwrite(x, x.numel() // 16 * 16 or x.numel())
)
on_last_output("stops after 4,096 elements", lambda x: overwrite(x, 4096))
on_last_output("0.1% too large", floats_only(lambda x: x * 1.001))
on_last_output("flushes results below 1e-4", floats_only(lambda x: x.masked_fill(x.abs() < 1e-4, 0)))
on_last_output("saturates at infinity", floats_only(lambda x: x.nan_to_num(float("nan"))))
on_last_output("answers half types in float32", lambda x: x.float() if x.dtype == torch.float16 else x)
on_last_output("drops dimensions of size 1", torch.squeeze)
on_last_output("gradient 1% too large", lambda x: x * 1.01, "backward")
on_last_output("gradient not conjugated", lambda x: x.conj(), "backward")
on_inputs("drops NaN", lambda x: bool(x.isnan().any()), lambda x: x.masked_fill(x.isnan(), 0))
on_inputs("int64 through float32", is_a(torch.int64), through(torch.float32))
on_inputs("int64 through int32", is_a(torch.int64), through(torch.int32))
on_inputs("float64 through float32", is_a(torch.float64), through(torch.float32))
on_inputs("float32 cut to ten bits", is_a(torch.float32), ten_bit_mantissa)
on_inputs("bfloat16 through float16", is_a(torch.bfloat16), through(torch.float16))
on_inputs("loses the conjugate bit", torch.is_conj, torch.conj)
on_inputs("ignores strides", lambda x: not x.is_contiguous() and 0 not in x.stride(), packed)
on_inputs(
    "ignores the storage offset",
    lambda x: bool(x.storage_offset()),
    lambda x: x.as_strided(x.shape, x.stride(), 0),
)

LOOKALIKES = {
    "fmod": "remainder", "remainder": "fmod", "vdot": "dot", "trunc": "floor", "maximum": "fmax", "fmin": "minimum",
    "lt": "le", "ge": "gt", "nansum": "sum", "median": "nanmedian", "logical_and": "bitwise_and", "relu6": "relu",
    "logaddexp": "maximum", "softplus": "relu", "isinf": "isposinf", "hardswish": "silu",
}  # fmt: skip
by_rewriting(
    "a lookalike, as remainder for fmod",
    {op: (rf"\.{op}\(", f".{other}(") for op, other in LOOKALIKES.items()},
)
NAIVE = {
    "expm1": "x.exp() - 1",
    "log1p": "(1 + x).log()",
    "hypot": "(x * x + y * y).sqrt()",
    "logaddexp": "(x.exp() + y.exp()).log()",
    "logsigmoid": "x.sigmoid().log()",
    "round": "(x + 0.5).floor().to(x.dtype)",
    "tanh": "((2 * x).exp() - 1) / ((2 * x).exp() + 1)",
}
by_rewriting("a naive formula", {op: (r"^.*\([xy, ]+\)$", formula) for op, formula in NAIVE.items()})
ACCUMULATING = {
    "sum": lambda x: x.flatten(),
    "nansum": lambda x: x.flatten().nan_to_num(0, float("inf"), -float("inf")),
    "mean": lambda x: x.flatten() / x.numel(),
    "dot": torch.mul,
    "vdot": torch.mul,
    "mv": torch.mul,
    "inner": lambda x, y: x[:, None] * y,
    **dict.fromkeys(("mm", "bmm"), lambda x, y: x[..., None, :] * y.mT[..., None, :, :]),
}


@kind("accumulates in half")
def accumulates_in_half(call: Call) -> list[Any] | None:
    if call.op not in ACCUMULATING or "=" in call.source or call.arguments[0].dtype != torch.float16:
        return None
    return [sum(ACCUMULATING[call.op](*call.arguments).unbind(-1), torch.zeros((), dtype=torch.float16))]


@kind("does nothing")
def does_nothing(call: Call) -> list[Any]:
    return [torch.empty(e.values.shape, dtype=tensors.TORCH_DTYPES[e.dtype]) for e in call.trial.expected]


@kind("leaves out= unwritten", "out")
def ignores_out(call: Call) -> list[Any]:
    return call.named("out")


@kind("writes a strided out= as contiguous", "out")
def packs_out(call: Call) -> list[Any]:
    call.run(arguments=[packed(x) if name.startswith("out") else x for name, x in call.by_name.items()])
    return call.named("out")


@kind("works on a copy, not in place", "inplace")
def not_in_place(call: Call) -> list[Any]:
    call.run(arguments=[x.clone() for x in call.arguments])
    return call.arguments[:1]


@kind(WRITES_TO_INPUT)
def writes_to_input(call: Call) -> list[Any]:
    outputs = [x.clone() for x in call.run()]
    victim = call.arguments[-1]
    victim[(-1,) * victim.ndim] = ~victim.flatten()[-1].bool() if victim.dtype == torch.bool else 77
    return outputs


@kind("swaps its operands")
def swaps_operands(call: Call) -> list[Any] | None:
    alike = len(call.arguments) == 2 and len({(x.shape, x.dtype) for x in call.arguments}) == 1
    return call.run(arguments=call.arguments[::-1]) if alike else None


@kind("ignores its last option")
def ignores_option(call: Call) -> list[Any] | None:
    source = re.sub(r", \w+=[^=(]*\)$", ")", call.source)
    return None if source == call.source else call.run(source)


@kind("ignores the incoming gradient", "backward")
def ignores_incoming(call: Call) -> list[Any]:
    pairs = call.by_name.items()
    return call.run(arguments=[torch.ones_like(x) if name.startswith("grad") else x for name, x in pairs])
