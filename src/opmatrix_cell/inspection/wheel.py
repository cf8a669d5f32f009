"""Imports torch_npu, and writes down what it registered."""

from __future__ import annotations

import gc
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import torch

from opmatrix_cell.inspection import dry_run, runtime
from opmatrix_cell.tracing import public_name

_COMPOSITE = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)


def main(answer: str, cann: str, files: list[str], ops: list[str] | None) -> NoReturn:
    """Writes `answer`.json, then dry-runs the operators of the files into `answer`.jsonl."""
    # The process is short, and most of it is one large import.
    gc.disable()
    runtime.serve(cann)
    try:
        import torch_npu
    except Exception as error:
        Path(f"{answer}.json").write_text(json.dumps({"error": _first_cause(error)}))
    else:
        Path(f"{answer}.json").write_text(json.dumps(_registered(Path(torch_npu.__file__).parent)))
        dry_run.run(files, ops, Path(f"{answer}.jsonl"))
    # torch_npu's exit handlers would shut down a device that is not there.
    os._exit(0)


def _first_cause(error: BaseException) -> str:
    """torch_npu rewords a failed load as advice about CANN, whatever the loader said."""
    cause: BaseException | None = error
    while cause and "undefined symbol" not in str(cause):
        cause = cause.__cause__ or cause.__context__
    return f"{type(cause or error).__name__}: {cause or error}"


def _registered(package: Path) -> dict[str, Any]:
    # Some releases load their ATB operators only when the first is asked for.
    with suppress(Exception):
        torch.ops.load_library(str(package / "lib" / "libop_plugin_atb.so"))
    aten, schemas, public = {}, {}, {}
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        operator, _, overload = name.partition(".")
        library, _, bare = operator.partition("::")
        if library not in ("aten", "npu", "atb"):
            continue
        try:
            schema = torch._C._dispatch_find_schema_or_throw(operator, overload).schema()
        except RuntimeError:
            continue  # A kernel for an operator that nobody defined.
        if library == "aten":
            aten[name] = _dispatch(name)
        else:
            schemas[name] = {
                "arguments": list(map(_argument, schema.arguments)),
                "returns": [str(each.type) for each in schema.returns],
            }
        if public_name(operator) not in ("", bare):
            public[operator] = public_name(operator)
    return {"aten": aten, "schemas": schemas, "public": public}


def _dispatch(name: str) -> str:
    def has(*keys: str) -> bool:
        return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys)

    return (
        "kernel"
        if has("PrivateUse1")
        else "composite"
        if has(*_COMPOSITE)
        else "fallback"
        if has("CPU")
        else "absent"
    )


def _argument(argument: Any) -> dict[str, Any]:
    """Not from the schema's text, which prints the default [1, 1, 1, 1] as 1."""
    return {
        "name": argument.name,
        "type": str(argument.type),
        "length": argument.N or 0,
        "default": repr(argument.default_value) if argument.has_default_value() else None,
        "keyword_only": argument.kwarg_only,
    }
