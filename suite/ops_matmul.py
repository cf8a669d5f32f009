"""Matrix products, distances and attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    CHAINED,
    COMPOSED,
    ELEMENTARY,
    FLOATS,
    INEXACT,
    NORMWISE,
    NUMBERS,
    SUMMED,
    Array,
    Mask,
    Operand,
    Operator,
    Output,
    Variant,
    operator,
)
from opmatrix_suite.common import EVERY_MODE, NONFINITE, WITH_OUT, attention, fixed

SCALED = [{}, {"beta": 2, "alpha": 3}, {"beta": 0}]
ADDED: dict[str, Any] = {"options": SCALED, "modes": EVERY_MODE}
MAIN = ("float16", "bfloat16", "float32")
LONG = Variant("k=4099", sizes=(("k", 4099),))
EAGER_AND_OUT = frozenset({"eager", "out"})


def product(name: str, call: str, reference: Any, **settings: Any) -> Operator:
    defaults = {"dtypes": NUMBERS, "accuracy": SUMMED, "modes": WITH_OUT, "empty": "m k"}
    return operator(name, call, reference, **{**defaults, **settings})


def added(multiply: Any) -> Any:
    # With beta 0 the addend is not read, so its NaN does not spread.
    return lambda c, x, y, beta=1, alpha=1: alpha * multiply(x, y) + (beta * c if beta else 0)


def distance(x: Array, y: Array, p: float = 2) -> Any:
    return (np.abs(x - y) ** p).sum(-1) ** (1 / p)


def cosine_similarity(x: Array, y: Array) -> Output:
    lengths = np.maximum(np.linalg.norm(x, axis=1), 1e-8) * np.maximum(np.linalg.norm(y, axis=1), 1e-8)
    return Output((x * y).sum(1) / lengths, scale=np.abs(x * y).sum(1) / lengths)


def cross(x: Array, y: Array) -> Output:
    forward, backward = (np.roll(x, -k, -1) * np.roll(y, k, -1) for k in (1, -1))
    return Output(forward - backward, scale=np.abs(forward) + np.abs(backward))


product("mm", "torch.mm(x, y)", np.matmul, x="m k", y="k n", extra=[LONG])
product("bmm", "torch.bmm(x, y)", np.matmul, x="b m k", y="b k n")
product("matmul", "torch.matmul(x, y)", np.matmul, x="b m k", y="k n").also(
    "broadcast", "torch.matmul(x, y)", np.matmul, x="2 1 m k", y="b k n", dtypes=MAIN
).also("vector", "torch.matmul(x, y)", np.matmul, x="k", y="m k n", dtypes=MAIN)
product("mv", "torch.mv(x, y)", np.matmul, x="m k", y="k", extra=[LONG])
product("dot", "torch.dot(x, y)", np.matmul, x="k", y="k", empty="k")
product(
    "vdot",
    "torch.vdot(x, y)",
    lambda x, y: x.conj() @ y,
    x="k",
    y="k",
    empty="k",
    extra=[Variant("k=3", EAGER_AND_OUT, sizes=(("k", 3),))],
)
product("inner", "torch.inner(x, y)", lambda x, y: x @ y.T, x="m k", y="n k")
product("outer", "torch.outer(x, y)", np.outer, x="m", y="k", large={"m": 101, "k": 102})
product("kron", "torch.kron(x, y)", np.kron, x="m k", y="2 3", without=("*transposed", "*mixed-layouts"))
product(
    "addmm", "torch.addmm(c, x, y)", added(np.matmul), c="m n", x="m k", y="k n", at_least={"k": 9}, **ADDED
)
product("addmv", "torch.addmv(c, x, y)", added(np.matmul), c="m", x="m k", y="k", **ADDED)
product("addr", "torch.addr(c, x, y)", added(np.outer), c="m k", x="m", y="k", accuracy=CHAINED, **ADDED)
product("baddbmm", "torch.baddbmm(c, x, y)", added(np.matmul), c="b m n", x="b m k", y="b k n", **ADDED)
product(
    "addbmm",
    "torch.addbmm(c, x, y)",
    added(lambda x, y: (x @ y).sum(0, dtype=x.dtype)),
    c="m n",
    x="b m k",
    y="b k n",
    accuracy=CHAINED,
    **ADDED,
)
product(
    "linear",
    "F.linear(x, w, c)",
    lambda x, w, c: x @ w.T + c,
    x="m k",
    w="n k",
    c="n",
    dtypes=INEXACT,
    modes="backward compile",
).also("no-bias", "F.linear(x, w)", lambda x, w: x @ w.T, x="b m k", dtypes=MAIN)
product(
    "bilinear",
    "F.bilinear(x, y, w)",
    lambda x, y, w: np.einsum("mk,mj,nkj->mn", x, y, w),
    x="m k",
    y="m j",
    w="n k j",
    dtypes=FLOATS,
    accuracy=CHAINED,
    modes="backward compile",
    empty="",
    without=("*inf*",),
)
product(
    "einsum",
    "torch.einsum('bmk,nkb->nbm', x, y)",
    lambda x, y: np.einsum("bmk,nkb->nbm", x, y),
    x="b m k",
    y="n k b",
    modes="backward compile",
)
product("tensordot", "torch.tensordot(x, y)", np.tensordot, x="m j k", y="j k n")
product(
    "linalg.vecdot",
    "torch.linalg.vecdot(x, y)",
    lambda x, y: (x.conj() * y).sum(-1),
    x="m k",
    y="m k",
    dtypes=INEXACT,
    accuracy=CHAINED,
)
product(
    "linalg.cross",
    "torch.linalg.cross(x, y)",
    cross,
    x="m 3",
    y="m 3",
    accuracy=ELEMENTARY,
    empty="m",
    without=("*float16/scaled-up", "*float16/offset"),
)

operator(
    "cdist",
    "torch.cdist(x, y, compute_mode='donot_use_mm_for_euclid_dist')",
    lambda x, y, p=2: distance(x[:, None], y, p),
    x="m k",
    y="n k",
    dtypes=("float32", "float64"),
    accuracy=COMPOSED,
    options=[{}, {"p": 1}, {"p": 3}],
    large={"m": 40, "n": 41, "k": 64},
)
operator(
    "pdist",
    "F.pdist(x)",
    lambda x: distance(x[:, None], x)[np.triu_indices(len(x), 1)],
    x="m k",
    dtypes=("float32", "float64"),
    accuracy=COMPOSED,
    large={"m": 40, "k": 64},
    at_least={"m": 3},
    empty="",
)
operator(
    "pairwise_distance",
    "F.pairwise_distance(x, y, eps=0.0)",
    distance,
    x="m k",
    y="m k",
    accuracy=COMPOSED,
    options=[{}, {"p": 1}],
)
operator(
    "cosine_similarity",
    "F.cosine_similarity(x, y)",
    cosine_similarity,
    x="m k",
    y="m k",
    accuracy=COMPOSED,
    without=("*inf*", "backward/*size=1"),
)

QKV: dict[str, Any] = {
    "q": Operand("b h l e", within=(-1, 1)),
    "k": Operand("b h s e", within=(-1, 1)),
    "v": "b h s e",
}
operator(
    "scaled_dot_product_attention",
    "F.scaled_dot_product_attention(q, k, v)",
    attention,
    accuracy=NORMWISE,
    options=[{}, {"is_causal": True}, {"scale": 0.5}],
    lead=2,
    large={"b": 1, "h": 2, "l": 130, "s": 140, "e": 64},
    # Large scores make the softmax ill-conditioned, and kernels differ over a nonfinite value that is masked.
    without=("*inf*", "*offset", "*scaled-up", "*negative", "*is_causal*nan*"),
    **QKV,
).also(
    "mask",
    "F.scaled_dot_product_attention(q, k, v, m)",
    attention,
    options=[{}],
    m=Mask("l s", adjust=lambda m: m | (np.arange(m.shape[-1]) == 0)),
    without=(*NONFINITE, "*offset", "*scaled-up", "*negative"),
).also(
    "bias",
    "F.scaled_dot_product_attention(q, k, v, m)",
    attention,
    options=[{}],
    m=fixed("b 1 l s"),
    dtypes=MAIN,
)
