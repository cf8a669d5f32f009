"""Operators that rearrange or create elements, and casts."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    COMPLEX,
    FLOATS,
    INEXACT,
    NORMWISE,
    REALS,
    Array,
    DType,
    Operator,
    Output,
    elementwise,
    operator,
)
from opmatrix_suite.common import WITH_OUT

# Moving an element cannot depend on its value, so a few classes are enough.
SAME_FOR_ANY_VALUE = (
    "*minus-inf",
    "*ties",
    "*zero",
    "*negative",
    "*offset",
    "*scaled-up",
    "*-in-?",
    "*/one",
    "*16/?=67",
)
LIKE = "dtype=x.dtype, device=x.device"
PADDING = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def moving(name: str, call: str, reference: Any, **settings: Any) -> Operator:
    without = SAME_FOR_ANY_VALUE + settings.pop("without", ())
    return operator(
        name,
        call,
        reference,
        **{"x": "a b n", "dtypes": ALL, "signed_zero": True, "without": without, **settings},
    )


def creating(name: str, arguments: str, values: Any, **settings: Any) -> Operator:
    """x only names the dtype and the device."""

    def reference(x: Array, **options: Any) -> Any:
        return np.asarray(values(**options)).astype(x.dtype)

    return operator(
        name,
        f"torch.{name}({arguments}{LIKE})",
        reference,
        **{"x": "", "dtypes": ALL, "modes": "compile", **settings},
    )


def pad(x: Array, pad: tuple[int, ...], mode: str = "constant", value: float = 0) -> Any:
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    return np.pad(x, widths, PADDING[mode], **({"constant_values": value} if value else {}))  # type: ignore[call-overload]


def diag_embed(x: Array) -> Any:
    return np.where(np.eye(x.shape[-1], dtype=bool), x[..., None], np.zeros(1, x.dtype))


def block_diag(x: Array, y: Array) -> Any:
    return np.vstack([np.pad(x, ((0, 0), (0, y.shape[1]))), np.pad(y, ((0, 0), (x.shape[1], 0)))])


def pixel_shuffle(x: Array) -> Any:
    b, c, h, w = x.shape
    return x.reshape(b, c // 4, 2, 2, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(b, c // 4, 2 * h, 2 * w)


def pixel_unshuffle(x: Array) -> Any:
    b, c, h, w = x.shape
    return x.reshape(b, c, h // 2, 2, w // 2, 2).transpose(0, 1, 3, 5, 2, 4).reshape(b, 4 * c, h // 2, w // 2)


def channel_shuffle(x: Array) -> Any:
    return x[:, np.arange(x.shape[1]).reshape(2, -1).T.ravel()]


def cast(x: Array, dtype: str) -> Output:
    if dtype in INEXACT or dtype == "bool" or x.dtype.kind != "f":
        return Output(x, dtype)
    # A float beyond the integer's range has no defined value.
    limits = np.iinfo(dtype)
    return Output(x, dtype, undefined=~((x > limits.min - 1.0) & (x < limits.max + 1.0)))


def window(constant: float) -> Any:
    def values(window_length: int, periodic: bool = True) -> Any:
        return constant - (1 - constant) * np.cos(
            2 * np.pi * np.arange(window_length) / (window_length - (not periodic))
        )

    return values


moving(
    "cat",
    "torch.cat([x, y])",
    lambda x, y, dim=0: np.concatenate([x, y], dim),
    y="k b n",
    modes=WITH_OUT,
    empty="a k",
).also(
    "last",
    "torch.cat([x, y], -1)",
    lambda x, y: np.concatenate([x, y], -1),
    y="a b k",
    dtypes=("float16", "float32", "int64"),
)
moving(
    "stack",
    "torch.stack([x, y])",
    lambda x, y, dim=0: np.stack([x, y], dim),
    x="a n",
    y="a n",
    options=[{}, {"dim": -1}],
    modes=WITH_OUT,
)
moving("hstack", "torch.hstack([x, y])", lambda x, y: np.hstack([x, y]), x="a n", y="a k", modes=WITH_OUT)
moving("vstack", "torch.vstack([x, y])", lambda x, y: np.vstack([x, y]), x="a n", y="k n", modes=WITH_OUT)
moving("split", "torch.split(x, [1, 3, 2], -1)", lambda x: np.split(x, [1, 4], -1), x="a b 6")
moving("chunk", "torch.chunk(x, 2, -1)", lambda x: np.array_split(x, 2, -1), x="a 2*n+1")
moving("unbind", "torch.unbind(x, 1)", lambda x: list(x.swapaxes(0, 1)), x="a 3 n")
moving("reshape", "torch.reshape(x, (-1, x.shape[1]))", lambda x: x.reshape(-1, x.shape[1]))
moving("flatten", "torch.flatten(x)", np.ravel)
moving("squeeze", "torch.squeeze(x)", np.squeeze, x="a 1 n")
moving("unsqueeze", "torch.unsqueeze(x, 1)", lambda x: x[:, None])
moving("permute", "torch.permute(x, (2, 0, 1))", lambda x: x.transpose(2, 0, 1))
moving("transpose", "torch.transpose(x, 0, 2)", lambda x: x.swapaxes(0, 2))
moving("movedim", "torch.movedim(x, 0, -1)", lambda x: np.moveaxis(x, 0, -1))
moving("expand", "x.expand(-1, 4, -1)", lambda x: np.repeat(x, 4, 1), x="a 1 n")
moving("repeat", "x.repeat(2, 1, 3)", lambda x: np.tile(x, (2, 1, 3)), x="a n")
moving("tile", "torch.tile(x, (2,))", lambda x: np.tile(x, 2), x="a n")
moving(
    "repeat_interleave",
    "torch.repeat_interleave(x, 3)",
    lambda x, dim=None: np.repeat(x, 3, dim),
    x="a n",
    options=[{"dim": 0}, {"dim": -1}, {}],
)
moving(
    "flip",
    "torch.flip(x)",
    lambda x, dims: np.flip(x, dims),
    options=[{"dims": (2,)}, {"dims": (0, 1)}],
    lead=2,
)
moving(
    "roll",
    "torch.roll(x)",
    lambda x, shifts, dims=None: np.roll(x, shifts, dims),
    options=[{"shifts": (1, -22), "dims": (0, 2)}, {"shifts": 7}],
)
moving("rot90", "torch.rot90(x)", np.rot90, options=[{"k": 1}, {"k": 2}, {"k": -1}])
moving("narrow", "torch.narrow(x, -1, 1, 3)", lambda x: x[..., 1:4], at_least={"n": 4})
moving("select", "torch.select(x, 1, -1)", lambda x: x[:, -1])
moving("slice", "x[1:, :, ::3]", lambda x: x[1:, :, ::3], at_least={"a": 2})
moving(
    "diag",
    "torch.diag(x)",
    lambda x, diagonal=0: np.diag(x, diagonal),
    x="n",
    options=[{}, {"diagonal": -2}],
    large={"n": 101},
    modes=WITH_OUT,
)
moving("diagonal", "torch.diagonal(x)", np.diagonal, options=[{}, {"offset": 1}])
moving("diag_embed", "torch.diag_embed(x)", diag_embed, x="a n", large={"n": 64})
moving("block_diag", "torch.block_diag(x, y)", block_diag, x="a n", y="b k")
moving(
    "unfold",
    "x.unfold(1, 3, 2)",
    lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, ::2],
    x="a n",
    at_least={"n": 3},
)
moving(
    "meshgrid",
    "torch.meshgrid(x, y, indexing='ij')",
    lambda x, y: np.meshgrid(x, y, indexing="ij"),
    x="n",
    y="k",
    large={"n": 101, "k": 102},
)
moving("contiguous", "x.contiguous()", np.copy)
moving("clone", "torch.clone(x)", np.copy)
moving(
    "view_as_real",
    "torch.view_as_real(x)",
    lambda x: np.stack([x.real, x.imag], -1),
    dtypes=COMPLEX,
    without=("*conjugated",),
)
moving(
    "pad",
    "F.pad(x)",
    pad,
    x="b c h w",
    at_least={"h": 3, "w": 3},
    options=[{"pad": (1, 2, 0, 1)}, {"pad": (2, 1), "value": 1}],
).also(
    "edges",
    "F.pad(x)",
    pad,
    dtypes=FLOATS,
    lead=3,
    options=[{"pad": (1, 2, 2, 0), "mode": mode} for mode in ("reflect", "replicate", "circular")],
)
moving("pixel_shuffle", "F.pixel_shuffle(x, 2)", pixel_shuffle, x="b 4 h w")
moving("pixel_unshuffle", "F.pixel_unshuffle(x, 2)", pixel_unshuffle, x="b 2 2*h 4")
moving("channel_shuffle", "F.channel_shuffle(x, 2)", channel_shuffle, x="b 6 2 w")

creating("zeros", "(5, 19), ", lambda: np.zeros((5, 19)))
creating("ones", "(5, 19), ", lambda: np.ones((5, 19)))
creating(
    "full",
    "(5, 19), ",
    lambda fill_value: np.full((5, 19), fill_value),
    options=[{"fill_value": 3}, {"fill_value": -np.inf}],
    without=("*int*inf*",),
)
creating("eye", "5, 19, ", lambda: np.eye(5, 19))
creating(
    "arange",
    "",
    lambda start, end, step: np.arange(start, end, step),
    dtypes=REALS,
    without=("*int*step=0.25*",),
    options=[
        {"start": start, "end": end, "step": step}
        for start, end, step in ((0, 79, 1), (100, 3, -7), (4, 4, 1), (-2, 5, 0.25))
    ],
)
SPACED: dict[str, Any] = {
    "dtypes": FLOATS,
    "accuracy": NORMWISE,
    "options": [{"start": -2, "end": 3, "steps": steps} for steps in (79, 2, 1, 0)],
}
creating("linspace", "", lambda start, end, steps: np.linspace(start, end, steps), **SPACED)
creating("logspace", "base=2, ", lambda start, end, steps: np.logspace(start, end, steps, base=2), **SPACED)
for name, constant in (("hann_window", 0.5), ("hamming_window", 0.54)):
    creating(
        name,
        "",
        window(constant),
        dtypes=("float32", "float64"),
        accuracy=NORMWISE,
        options=[{"window_length": 79}, {"window_length": 16, "periodic": False}],
    )
for name in ("tril_indices", "triu_indices"):
    creating(
        name,
        "5, 7, ",
        lambda offset, name=name: getattr(np, name)(5, offset, 7),
        dtypes=("int32", "int64"),
        options=[{"offset": 0}, {"offset": -2}, {"offset": 1}],
    )
moving("zeros_like", "torch.zeros_like(x)", np.zeros_like, x="a n", modes="compile")
moving("ones_like", "torch.ones_like(x)", np.ones_like, x="a n", modes="compile")
moving("full_like", "torch.full_like(x, 3)", lambda x: np.full_like(x, 3), x="a n", modes="compile")
moving("fill", "torch.fill(x, 3)", lambda x: np.full_like(x, 3), x="a n", modes="inplace compile")

elementwise(
    "to",
    "x.to()",
    cast,
    dtypes=ALL,
    options=[{"dtype": DType(name)} for name in ALL],
    lead=len(ALL),
    # A complex number cast to a real dtype drops its imaginary part, with a warning.
    without=(
        "*/complex*/dtype=[!c]*",
        "backward/*dtype=[ui]*",
        "backward/*dtype=bool*",
        "*length=*",
        "*/[!f]*large-shape",
    ),
)
