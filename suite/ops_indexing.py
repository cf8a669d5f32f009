"""Indexing, scattering and embeddings."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    CHAINED,
    FLOATS,
    NUMBERS,
    REALS,
    Array,
    Index,
    Mask,
    Operand,
    Operator,
    operator,
)
from opmatrix_suite.common import EVERY_MODE, WITH_INPLACE, WITH_OUT, zeros_for

# Which of two writes to one place wins is not defined, so writers get indices without repeats.
DISTINCT_ROWS = Index("k", "a+k", unique=True)
COMBINE = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


def indexing(name: str, call: str, reference: Any, **settings: Any) -> Operator:
    return operator(name, call, reference, **{"dtypes": ALL, "empty": "k", **settings})


def assigned(x: Array, where: Any, values: Any) -> Array:
    result = x.copy()
    result[where] = values
    return result


def combined(x: Array, where: Any, values: Any, reduce: str = "sum") -> Array:
    result = x.copy()
    COMBINE[reduce].at(result, where, values)
    return result


def along_rows(index: Array) -> tuple[Array, Array]:
    return np.arange(len(index))[:, None], index


def from_the_end(index: Array) -> Any:
    return np.where(index % 2, -1 - index, index)


def embedding(index: Array, weight: Array) -> Any:
    return weight[index]


indexing(
    "index_select",
    "torch.index_select(x, 0, i)",
    lambda x, i: x[i],
    x="a n",
    i=Index("k", "a"),
    modes=WITH_OUT,
).also(
    "last",
    "torch.index_select(x, -1, i)",
    lambda x, i: x[:, i],
    i=Index("k", "n"),
    dtypes=("float16", "float32", "int64"),
)
indexing(
    "gather",
    "torch.gather(x, 1, i)",
    lambda x, i: np.take_along_axis(x, i, 1),
    x="a n",
    i=Index("a k", "n"),
    modes=WITH_OUT,
).also(
    "first",
    "torch.gather(x, 0, i)",
    lambda x, i: np.take_along_axis(x, i, 0),
    i=Index("k n", "a"),
    dtypes=("float16", "float32", "int64"),
)
indexing(
    "take", "torch.take(x, i)", np.take, x="a n", i=Index("k", "a*n", adjust=from_the_end), modes=WITH_OUT
)
indexing(
    "take_along_dim",
    "torch.take_along_dim(x, i, 1)",
    lambda x, i: np.take_along_axis(x, i, 1),
    x="a n",
    i=Index("a k", "n"),
    modes=WITH_OUT,
)
indexing("index", "x[i]", lambda x, i: x[i], x="a n", i=Index("k", "a", adjust=from_the_end)).also(
    "apart",
    "x[i, :, j]",
    lambda x, i, j: x[i, :, j],
    x="a b n",
    j=Index("k", "n"),
    dtypes=("float16", "float32", "int64"),
).also(
    "mask",
    "x[m]",
    lambda x, m: x[m],
    m=Mask("a"),
    dtypes=("float16", "float32", "int64"),
    modes="backward",
    empty="a",
)
indexing(
    "masked_select",
    "torch.masked_select(x, m)",
    lambda x, m: x[m],
    x="a n",
    m=Mask("a n"),
    modes="out backward",
    empty="a",
)
indexing(
    "nonzero",
    "torch.nonzero(x)",
    np.argwhere,
    x=Operand("a n", adjust=zeros_for(2, 12)),
    modes="out",
    empty="a",
)
indexing(
    "argwhere",
    "torch.argwhere(x)",
    np.argwhere,
    x=Operand("a b n", adjust=zeros_for(2, 12)),
    modes="",
    empty="a",
)

indexing(
    "index_put",
    "torch.index_put(x, (i,), y)",
    assigned,
    x="a+k n",
    i=DISTINCT_ROWS,
    y="k n",
    modes=WITH_INPLACE,
).also(
    "accumulate",
    "torch.index_put(x, (i,), y, accumulate=True)",
    combined,
    x="a n",
    i=Index("k", "a"),
    accuracy=CHAINED,
)
indexing(
    "index_copy",
    "torch.index_copy(x, 0, i, y)",
    assigned,
    x="a+k n",
    i=DISTINCT_ROWS,
    y="k n",
    modes=EVERY_MODE,
)
indexing(
    "index_fill",
    "torch.index_fill(x, 0, i, 3)",
    lambda x, i: assigned(x, i, 3),
    x="a+k n",
    i=DISTINCT_ROWS,
    modes=WITH_INPLACE,
)
indexing(
    "index_add",
    "torch.index_add(x, 0, i, y)",
    lambda x, i, y, alpha=1: combined(x, i, y * alpha),
    x="a n",
    i=Index("k", "a"),
    y="k n",
    dtypes=NUMBERS,
    accuracy=CHAINED,
    options=[{}, {"alpha": 3}],
    modes=EVERY_MODE,
)
indexing(
    "scatter",
    "torch.scatter(x, 1, i, y)",
    lambda x, i, y: assigned(x, along_rows(i), y),
    x="a n+k",
    i=Index("a k", "n+k", unique=True),
    y="a k",
    modes=EVERY_MODE,
).also(
    "number",
    "torch.scatter(x, 1, i, 3)",
    lambda x, i: assigned(x, along_rows(i), 3),
    dtypes=("float16", "float32", "int64"),
)
indexing(
    "scatter_add",
    "torch.scatter_add(x, 1, i, y)",
    lambda x, i, y: combined(x, along_rows(i), y),
    x="a n",
    i=Index("a k", "n"),
    y="a k",
    accuracy=CHAINED,
    modes=EVERY_MODE,
)
indexing(
    "scatter_reduce",
    "torch.scatter_reduce(x, 1, i, y)",
    lambda x, i, y, reduce: combined(x, along_rows(i), y, reduce),
    x="a n",
    i=Index("a k", "n"),
    y="a k",
    dtypes=REALS,
    options=[{"reduce": "amax"}, {"reduce": "amin"}],
    lead=2,
    modes=EVERY_MODE,
).also(
    "arithmetic",
    "torch.scatter_reduce(x, 1, i, y)",
    lambda x, i, y, reduce: combined(x, along_rows(i), y, reduce),
    accuracy=CHAINED,
    options=[{"reduce": "sum"}, {"reduce": "prod"}],
    lead=1,
    without=("*prod,scaled-*", "*prod,k=67"),
)
indexing(
    "masked_scatter",
    "torch.masked_scatter(x, m, y)",
    lambda x, m, y: assigned(x, m, y.ravel()[: m.sum()]),
    x="a n",
    m=Mask("a n"),
    y="a n",
    modes=WITH_INPLACE,
    empty="a",
)
indexing(
    "put",
    "torch.put(x, i, y)",
    lambda x, i, y: assigned(x.ravel(), i, y).reshape(x.shape),
    x="a n+k",
    i=Index("k", "n+k", unique=True),
    y="k",
    modes=WITH_INPLACE,
)
indexing(
    "select_scatter",
    "torch.select_scatter(x, y, 1, 0)",
    lambda x, y: assigned(x, np.s_[:, 0], y),
    x="k n",
    y="k",
    without=("backward/complex*",),
)
indexing(
    "slice_scatter",
    "torch.slice_scatter(x, y, 1, 1, None, 2)",
    lambda x, y: assigned(x, np.s_[:, 1::2], y),
    x="k 2*n+1",
    y="k n",
    without=("backward/complex*",),
)
indexing(
    "diagonal_scatter",
    "torch.diagonal_scatter(x, y)",
    lambda x, y: assigned(x, np.diag_indices(len(y)), y),
    x="k k+n",
    y="k",
)
for name in ("tril", "triu"):
    indexing(
        name,
        f"torch.{name}(x)",
        lambda x, diagonal=0, name=name: getattr(np, name)(x, diagonal),
        x="k m n",
        options=[{}, {"diagonal": 2}, {"diagonal": -1}],
        modes=EVERY_MODE,
    )

indexing(
    "one_hot",
    "F.one_hot(i, 7)",
    lambda i: np.eye(7, dtype=np.int64)[i],
    i=Index("k n", "7"),
    dtypes=("int64",),
    modes="compile",
)
indexing("embedding", "F.embedding(i, w)", embedding, i=Index("k m", "v"), w="v n", dtypes=FLOATS)
indexing(
    "embedding_bag",
    "F.embedding_bag(i, w)",
    lambda i, w, mode: getattr(np, mode)(w[i], axis=1),
    i=Index("k m", "v"),
    w="v n",
    dtypes=FLOATS,
    accuracy=CHAINED,
    options=[{"mode": "sum"}, {"mode": "mean"}, {"mode": "max"}],
    empty="",
    large={"k": 64, "v": 200, "n": 64},
)
