"""OpInfo's samples, named by their signatures. An index would name another sample in another version."""

from __future__ import annotations

import hashlib
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Callable

import torch

from opmatrix_cell.ops import tensors

_LONGEST_NAME = 60
# The arguments, the first of which is the sample's input, and the keywords.
Sample = tuple[tuple[Any, ...], dict[str, Any]]


@contextmanager
def _without_threads() -> Iterator[None]:
    """Making samples runs operators, and a process that has started OpenMP threads cannot fork workers."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.set_num_threads(threads)


def database() -> dict[str, Any]:
    """The OpInfos that run on a CPU, which is where references come from. Their names start with `opinfo.`."""
    # torch's test helpers freeze the backend flags that a device sets when it starts. This undoes that.
    with _without_threads(), getattr(torch.backends, "__allow_nonbracketed_mutation")():
        from torch.testing._internal.common_methods_invocations import op_db
    return {
        re.sub(r"[^\w.]", "_", ".".join(filter(None, ("opinfo", info.name, info.variant_test_name)))): info
        for info in op_db
        if dtype_of(info) and not info.name.startswith("jiterator")
    }


def dtype_of(info: Any) -> str:
    supported = info.supported_dtypes("cpu")
    return next((name for name in ("float32", "complex64", "int64") if getattr(torch, name) in supported), "")


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: mapped(entry, change) for key, entry in value.items()}
    if type(value) in (tuple, list):
        return type(value)(mapped(entry, change) for entry in value)
    return change(value)


def signature(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        layout = "" if value.layout == torch.strided and value.is_contiguous() else "s"
        return f"{signature(value.dtype)}.{'x'.join(map(str, value.shape))}{layout}"
    if isinstance(value, dict):
        return ",".join(f"{key}={signature(entry)}" for key, entry in sorted(value.items()))
    if isinstance(value, (tuple, list)):
        return f"({','.join(map(signature, value))})"
    # The repr of a function holds its address.
    return str(value.__name__) if hasattr(value, "__name__") else str(value).replace("torch.", "")


def inputs_hash(sample: Sample) -> str:
    digest = hashlib.blake2b(signature(sample).encode(), digest_size=8)
    for value in tensors.flatten([sample[0], [entry for _, entry in sorted(sample[1].items())]]):
        if torch.is_tensor(value):
            digest.update(tensors.stored(value.to_dense()).tobytes())
    return digest.hexdigest()


@lru_cache(maxsize=2)
def _named(source: Callable[..., Any], dtype: str) -> dict[str, Sample]:
    by_name: dict[str, list[Sample]] = defaultdict(list)
    with _without_threads(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for given in source("cpu", getattr(torch, dtype)):
            sample = ((given.input, *given.args), dict(given.kwargs))
            whole = signature(sample)
            readable = re.sub(r"[^\w.,=+-]", "", whole.replace(f"{dtype}.", "t")).strip(",")[:_LONGEST_NAME]
            by_name[f"{readable}-{hashlib.blake2b(whole.encode(), digest_size=3).hexdigest()}"].append(sample)
    # Samples of one signature differ in their values alone.
    named = {
        name if len(alike) == 1 else f"{name}-{inputs_hash(sample)[:6]}": sample
        for name, alike in by_name.items()
        for sample in alike
    }
    return dict(sorted(named.items()))


def samples_of(info: Any) -> dict[str, Sample]:
    return _named(info.sample_inputs, dtype_of(info))
