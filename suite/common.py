"""What several families of declarations share."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from opmatrix_cell.ops import Array, Operand

EVERY_MODE = "out inplace backward compile"
WITH_OUT = "out backward compile"
WITH_INPLACE = "inplace backward compile"
NO_GRADIENT = "out inplace compile"

# Globs for `without`.
NONFINITE = ("*nan*", "*inf*", "*nonfinite*")
COMPLEX_NONFINITE = ("*/complex*/*nan*", "*/complex*/*inf*")


def each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """A function of Python's math module, applied to every element."""
    return lambda x: np.reshape([function(value) for value in x.ravel().tolist()], x.shape)


erf, erfc = each(math.erf), each(math.erfc)


def sigmoid(x: Array) -> Any:
    return np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def softplus(x: Array) -> Any:
    return np.logaddexp(0, x)


def log_softmax(x: Array, dim: int = -1) -> Any:
    shifted = x - x.max(axis=dim, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis=dim, keepdims=True))


def softmax(x: Array, dim: int = -1) -> Any:
    return np.exp(log_softmax(x, dim))


def zeros_for(low: float, high: float) -> Callable[[Array], Array]:
    """Ordinary values are hardly ever false. This makes those within a range of magnitudes so."""
    return lambda x: np.where((np.abs(x.real) >= low) & (np.abs(x.real) <= high), np.zeros_like(x), x)


def fixed(shape: str, within: tuple[float, float] | None = None) -> Operand:
    """Takes only ordinary values, and gets no gradient."""
    return Operand(shape, within=within, plain=True, differentiable=False)


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Any:
    """A bool mask says which keys are seen; any other is added to the scores."""
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    if is_causal:
        mask = np.tri(*scores.shape[-2:], dtype=bool)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return softmax(scores) @ v


def rms_norm(x: Array, w: Any = 1, eps: float = 1e-6) -> Any:
    return x * inverse_rms(x, eps) * w


def inverse_rms(x: Array, eps: float = 1e-6) -> Any:
    return 1 / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
