"""Loss functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    COMPOSED,
    Array,
    Index,
    Operand,
    Operator,
    Output,
    operator,
)
from opmatrix_suite.common import fixed, log_softmax, softplus

REDUCTIONS = [{"reduction": name} for name in ("none", "mean", "sum")]
PROBABILITY = Operand("a n", within=(0.02, 0.98), plain=True)
SIGNS = Operand("a n", plain=True, differentiable=False, adjust=lambda y: np.where(y < 0, -1, 1))
CLASSES = Index("a", "n")


def reduced(losses: Any, reduction: str, count: Any = None) -> Output:
    """`losses` may bring the magnitudes that cancel in each."""
    each = losses if isinstance(losses, Output) else Output(losses, scale=np.abs(losses))
    if reduction == "none":
        return each
    divisor = 1 if reduction == "sum" else np.float64(each.values.size if count is None else count)
    return Output(each.values.sum() / divisor, scale=each.scale.sum() / divisor)


def loss(name: str, arguments: str, per_element: Any, more: Any = (), **settings: Any) -> Operator:
    def reference(*operands: Array, reduction: str = "mean", **options: Any) -> Output:
        return reduced(per_element(*operands, **options), reduction)

    shapes = dict.fromkeys(arguments.split(", "), "a n")
    defaults = {**shapes, "accuracy": COMPOSED, "options": [*REDUCTIONS, *more], "lead": 2}
    return operator(name, f"F.{name}({arguments})", reference, **{**defaults, **settings})


def summing(*terms: Any) -> Output:
    return Output(sum(terms), scale=sum(np.abs(term) for term in terms))


def hinge(*terms: Any) -> Output:
    total = summing(*terms)
    return Output(np.maximum(total.values, 0), scale=total.scale)


def huber(x: Array, y: Array, delta: float = 1) -> Any:
    gap = np.abs(x - y)
    return np.where(gap < delta, gap * gap / 2, delta * (gap - delta / 2))


def nll_loss(
    x: Array, target: Array, weight: Array | None = None, reduction: str = "mean", ignore_index: int = -100
) -> Output:
    kept = target != ignore_index
    weights = kept * (1.0 if weight is None else weight[target])
    losses = np.where(kept, -x[np.arange(len(x)), target] * weights, 0)
    return reduced(losses, reduction, weights.sum())


def cross_entropy(
    x: Array, target: Array, weight: Array | None = None, label_smoothing: float = 0, **options: Any
) -> Output:
    logs = log_softmax(x)
    if label_smoothing:
        logs = (1 - label_smoothing) * logs + label_smoothing * logs.mean(-1, keepdims=True)
    # The logarithm of a sum near 1 is right only to an absolute error.
    return Output(
        nll_loss(logs, target, weight, **options).values,
        scale=nll_loss(logs - 1, target, weight, **options).values,
    )


def triplet(anchor: Array, near: Array, far: Array, eps: float) -> Output:
    return hinge(np.linalg.norm(anchor - near, axis=1), -np.linalg.norm(anchor - far, axis=1), 1)


loss("mse_loss", "x, y", lambda x, y: (x - y) ** 2)
loss("l1_loss", "x, y", lambda x, y: np.abs(x - y))
loss("huber_loss", "x, y", huber, [{"delta": 2.5}])
loss("smooth_l1_loss", "x, y", lambda x, y, beta=1: huber(x, y, beta) / beta, [{"beta": 2.5}])
loss(
    "binary_cross_entropy",
    "x, y",
    lambda x, y: summing(-y * np.log(x), (y - 1) * np.log1p(-x)),
    x=PROBABILITY,
    y=PROBABILITY,
)
loss(
    "binary_cross_entropy_with_logits",
    "x, y",
    lambda x, y: summing(softplus(-x), x, -x * y),
    y=PROBABILITY,
    without=("*inf*",),
)
loss("kl_div", "x, y", lambda x, y: summing(y * np.log(y), -y * x), y=PROBABILITY)
loss("poisson_nll_loss", "x, y", lambda x, y: summing(np.exp(x), -y * x), y=PROBABILITY, without=("*inf*",))
loss("soft_margin_loss", "x, y", lambda x, y: softplus(-x * y), y=SIGNS)
loss("hinge_embedding_loss", "x, y", lambda x, y: np.where(y == 1, x, np.maximum(1 - x, 0)), y=SIGNS)
loss(
    "margin_ranking_loss",
    "x, y, s",
    lambda x, y, s, margin=0: hinge(-s * (x - y), margin),
    [{"margin": 0.5}],
    s=SIGNS,
)
loss(
    "triplet_margin_loss",
    "x, y, z",
    triplet,
    options=[{**entry, "eps": 0.0} for entry in REDUCTIONS],
    without=("*inf*",),
)

CLASSIFY: dict[str, Any] = {
    "x": "a n",
    "t": CLASSES,
    "accuracy": COMPOSED,
    "at_least": {"a": 6, "n": 2},
}
IGNORING = [*REDUCTIONS, {"ignore_index": 1}]
operator("nll_loss", "F.nll_loss(x, t)", nll_loss, options=IGNORING, **CLASSIFY).also(
    "weighted", "F.nll_loss(x, t, w)", nll_loss, w=fixed("n", (0.25, 4))
)
operator(
    "cross_entropy",
    "F.cross_entropy(x, t)",
    cross_entropy,
    options=[*IGNORING, {"label_smoothing": 0.25}],
    **CLASSIFY,
).also("weighted", "F.cross_entropy(x, t, w)", cross_entropy, w=fixed("n", (0.25, 4)), options=IGNORING)
