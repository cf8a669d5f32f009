"""Linear algebra and Fourier transforms. Matrices are built to be well conditioned."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    CHAINED,
    EXACT,
    FACTORED,
    NORMWISE,
    WIDE,
    Array,
    Operand,
    Operator,
    Output,
    operator,
)
from opmatrix_suite.common import NONFINITE, WITH_OUT


def adjoint(x: Array) -> Any:
    return x.conj().swapaxes(-1, -2)


def dominant(x: Array) -> Any:
    """A rising diagonal outweighs the rest, which keeps singular values apart and away from zero."""
    rows, columns = x.shape[-2:]
    diagonal = np.eye(rows, columns) * (0.5 + 1.5 * np.arange(columns) / min(rows, columns))
    # From 0.5 to 2 for ordinary values, and as much larger or smaller as the values are.
    exponent = math.frexp(np.abs(x.real).max(initial=0))[1] - 2
    return x * 2.0 ** -(3 + max(rows, columns).bit_length()) + diagonal * 2.0**exponent


def matrix(shape: str, adjust: Any = dominant) -> Operand:
    return Operand(shape, adjust=adjust)


SQUARE = matrix("b n n")
# Rows in reverse, so that elimination has to pivot.
PIVOTING = matrix("b n n", lambda x: dominant(x)[..., ::-1, :])
HERMITIAN = matrix("b n n", lambda x: (dominant(x) + adjoint(dominant(x))) * 0.5)
TALL = matrix("b n+2 n")
RIGHT_SIDE = "b n k"


def factoring(name: str, arguments: str, reference: Any, **settings: Any) -> Operator:
    defaults = {"x": PIVOTING, "dtypes": WIDE, "accuracy": FACTORED, "modes": WITH_OUT, "large": {"n": 48}}
    # torch promises nothing for nonfinite input, and some of these classes repeat singular values.
    without = (*NONFINITE, "*zero", "*ties", "*offset", "*negative", *settings.pop("without", ()))
    return operator(
        name, f"torch.{name}({arguments})", reference, without=without, **{**defaults, **settings}
    )


def symmetric(x: Array) -> Any:
    """torch defines the gradient for a Hermitian argument as that of this."""
    return (x + adjoint(x)) / 2


def signless(*arrays: Array) -> tuple[Output, ...]:
    # A vector is known only to the error in the matrix over the gap between eigenvalues.
    return tuple(
        Output(array, up_to_sign=True, scale=np.full(array.shape, array.shape[-1] / 8)) for array in arrays
    )


def svd(x: Array) -> Any:
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return *signless(u), s, *signless(vh)


def eigh(x: Array) -> Any:
    values, vectors = np.linalg.eigh(x)
    return values, *signless(vectors)


def slogdet(x: Array) -> Any:
    sign, logarithm = np.linalg.slogdet(x)
    return sign, Output(logarithm, scale=np.ones(len(x)))


def matrix_exp(x: Array) -> Any:
    total = term = np.eye(x.shape[-1]) + 0 * x
    for order in range(1, 26):
        term = term @ x / order
        total = total + term
    return total


def solve_triangular(x: Array, y: Array, upper: bool) -> Any:
    return np.linalg.solve(np.triu(x) if upper else np.tril(x), y)


def gram(x: Array) -> Any:
    return np.tril(x) @ adjoint(np.tril(x))


TRIANGLE = matrix("b n n", lambda x: np.tril(HERMITIAN.adjust(x)))  # type: ignore[misc]
NO_UNIQUE_GRADIENT = "out compile"
factoring("linalg.inv", "x", np.linalg.inv)
factoring("linalg.det", "x", np.linalg.det, without=("*scaled-*",))
factoring("linalg.slogdet", "x", slogdet, modes=NO_UNIQUE_GRADIENT)
factoring("logdet", "x", lambda x: slogdet(x)[1], x=SQUARE, dtypes=WIDE[:2], modes="backward compile")
factoring("linalg.solve", "x, y", np.linalg.solve, y=RIGHT_SIDE, at_least={"k": 2})
factoring(
    "linalg.solve_triangular",
    "x, y",
    solve_triangular,
    x=SQUARE,
    y=RIGHT_SIDE,
    options=[{"upper": True}, {"upper": False}],
)
factoring(
    "linalg.cholesky",
    "x",
    lambda x: np.linalg.cholesky(symmetric(x)),
    x=HERMITIAN,
    without=("backward/complex*",),
)
factoring(
    "cholesky_solve",
    "y, x",
    lambda y, x: np.linalg.solve(gram(x), y),
    x=TRIANGLE,
    y=RIGHT_SIDE,
    modes=NO_UNIQUE_GRADIENT,
)
factoring("cholesky_inverse", "x", lambda x: np.linalg.inv(gram(x)), x=TRIANGLE, modes=NO_UNIQUE_GRADIENT)
factoring("linalg.qr", "x", lambda x: signless(*np.linalg.qr(x)), x=TALL, modes=NO_UNIQUE_GRADIENT)
factoring("linalg.svd", "x, full_matrices=False", svd, x=TALL, modes=NO_UNIQUE_GRADIENT)
factoring("linalg.svdvals", "x", lambda x: np.linalg.svd(x, compute_uv=False), x=TALL)
factoring("linalg.eigh", "x", eigh, x=HERMITIAN, modes=NO_UNIQUE_GRADIENT)
factoring("linalg.eigvalsh", "x", lambda x: np.linalg.eigvalsh(symmetric(x)), x=HERMITIAN)
factoring("linalg.pinv", "x", np.linalg.pinv, x=TALL)
factoring("linalg.cond", "x", lambda x: np.linalg.cond(x).real, empty="")
factoring("linalg.matrix_rank", "x", np.linalg.matrix_rank, x=TALL, modes="compile")
factoring("linalg.matrix_power", "x", np.linalg.matrix_power, options=[{"n": 3}, {"n": -2}])
factoring("linalg.matrix_exp", "x", matrix_exp, modes="backward compile", without=("*scaled-up",))
factoring(
    "linalg.matrix_norm",
    "x",
    lambda x, ord="fro": np.linalg.norm(x, ord, (-2, -1)),
    x=TALL,
    options=[{}, {"ord": 1}, {"ord": "nuc"}, {"ord": 2}],
)
operator(
    "linalg.multi_dot",
    "torch.linalg.multi_dot([x, y, z])",
    lambda x, y, z: x @ y @ z,
    x="m n",
    y="n k",
    z="k j",
    dtypes=WIDE,
    modes=WITH_OUT,
    without=("*inf*",),
    accuracy=CHAINED,
)


def transform(name: str, options: list[dict[str, Any]], **settings: Any) -> None:
    def reference(x: Array, dim: Any = None, **more: Any) -> Any:
        where = {} if dim is None else {"axis" if isinstance(dim, int) else "axes": dim}
        return getattr(np.fft, name)(x, **where, **more)

    # Which parts of which bins a nonfinite sample reaches depends on the algorithm. A NaN reaches some part
    # of each complex bin.
    real_result = name.startswith(("irfft", "hfft"))
    defaults = {
        "x": "a b n",
        "dtypes": WIDE,
        "accuracy": NORMWISE,
        "modes": WITH_OUT,
        "empty": "",
        "without": NONFINITE if real_result else ("*inf",),
    }
    call = f"torch.fft.{name}(x)"
    batched = operator(
        f"fft.{name}", call, reference, options=options, at_least={"n": 2}, **{**defaults, **settings}
    )
    batched.also("unbatched", call, reference, x="b n" if options is MANY else "n", options=[{}])


ONE: list[dict[str, Any]] = [{}, {"n": 8, "dim": 1}, {"n": 32, "norm": "ortho"}]
MANY: list[dict[str, Any]] = [{}, {"s": (4, 8), "dim": (0, 2), "norm": "forward"}]
for name in ("fft", "ifft", "irfft", "hfft"):
    transform(name, ONE)
for name in ("rfft", "ihfft"):
    transform(name, ONE, dtypes=WIDE[:2])
for suffix in "2n":
    for name in ("fft", "ifft", "irfft"):
        transform(name + suffix, MANY)
    transform("rfft" + suffix, MANY, dtypes=WIDE[:2])
for name in ("fftshift", "ifftshift"):
    transform(name, [{}, {"dim": (1,)}], accuracy=EXACT, modes="backward compile", without=())
