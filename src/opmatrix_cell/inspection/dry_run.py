"""Calls the suite's operators on kernels that do nothing, to see which ones torch_npu launches."""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch

from opmatrix_cell.npu.recorder import Recorder
from opmatrix_cell.ops import declare, tensors
from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.declare import Operator
from opmatrix_cell.ops.dtypes import INEXACT
from opmatrix_cell.ops.modes import MODES, Mode
from opmatrix_cell.ops.plan import forms_in, plan
from opmatrix_cell.ops.trial import Trial

_MODES = ("eager", "out", "inplace", "backward")
_SECONDS_PER_OPERATOR = 60
_CUSTOM_CALL = re.compile(r"(?:torch_npu(?:\.atb)?|torch\.ops\.(?:npu|atb))\.(\w+)(?:\.\w+)?\(")
_TIME_AND_PROCESS = re.compile(r"\[ERROR\] .*?\) ")
_NO_DEVICE = 3


def run(files: list[str], ops: list[str] | None, journal: Path) -> None:
    """Writes a line per operator and mode. A child makes the calls, since some read what no kernel wrote and crash."""
    waiting = [
        (operator, MODES[mode])
        for operator in _operators(files)
        for mode in _MODES
        if (ops is None or operator.name in ops) and forms_in(operator, MODES[mode], "npu")
    ]
    journal.touch()
    while (done := journal.read_text().count("\n")) < len(waiting):
        child = os.fork()
        if not child:
            _work_through(waiting[done:], journal)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code == _NO_DEVICE:
            os._exit(code)
        if (done := journal.read_text().count("\n")) < len(waiting):
            _note(journal, *waiting[done], {"error": "the process died"})


def _operators(files: list[str]) -> Iterator[Operator]:
    for file in map(Path, files):
        sys.path.insert(1, str(file.parent))
        # The run itself reports a file that cannot be loaded.
        with suppress(Exception):
            yield from declare.load(file)


def _work_through(waiting: list[tuple[Operator, Mode]], journal: Path) -> NoReturn:
    code = _NO_DEVICE
    try:
        signal.alarm(_SECONDS_PER_OPERATOR)
        torch.npu.set_device(0)
        torch.ones(1).to("npu").cpu()
        code, recorder = 0, Recorder()
        for operator, mode in waiting:
            signal.alarm(_SECONDS_PER_OPERATOR)
            _note(journal, operator, mode, _launches(operator, mode, recorder))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
    finally:
        os._exit(code)


def _note(journal: Path, operator: Operator, mode: Mode, outcome: dict[str, object]) -> None:
    calls = sorted({name for form in operator.forms for name in _CUSTOM_CALL.findall(form.call)})
    line = {"op": operator.name, "mode": mode.name, "calls": calls, **outcome}
    with journal.open("a") as file:
        file.write(json.dumps(line) + "\n")


def _samples(operator: Operator, mode: Mode) -> Iterator[Case]:
    """Kernels are chosen by form, option and scalar operand. Each gets one case, in float32 where there is one."""
    forms = [
        replace(form, dtypes=("float32",) if "float32" in form.dtypes else form.dtypes[:1])
        for form in operator.forms
    ]
    seen = set()
    for case, recipe in plan(replace(operator, forms=forms), mode, "full", "npu").items():
        scalars = [place for place, fill in enumerate(recipe.variant.values) if not isinstance(fill, str)]
        if (key := (recipe.form.label, id(recipe.options), *scalars)) not in seen:
            seen.add(key)
            yield recipe.make(case, mode)


def _prepare(case: Case, mode: Mode) -> Callable[[], object]:
    """The reference is needed only for the shape of what is written into, and is slow for a gradient."""
    writes = mode.name in ("out", "inplace")
    trial = mode.trial(case) if writes else Trial(case.source(), case.inputs, [])
    arguments = [tensors.place(entry, "npu").tensor for entry in trial.inputs]
    call = partial(tensors.function(trial.source, trial.names), *arguments)
    if mode.name != "backward":
        return call
    leaves = [
        tensor.requires_grad_()
        for tensor, entry in zip(arguments, trial.inputs)
        if entry.dtype in INEXACT and case.form.operands[entry.name].differentiable
    ]

    def differentiate() -> object:
        outputs = [output for output in tensors.flatten(call()) if output.requires_grad]
        return torch.autograd.grad(outputs, leaves, list(map(torch.empty_like, outputs)))

    return differentiate


def _launches(operator: Operator, mode: Mode, recorder: Recorder) -> dict[str, object]:
    cases: list[Case] = []
    calls, errors = [], []
    try:
        with np.errstate(all="ignore"):
            cases += _samples(operator, mode)
            calls += [_prepare(case, mode) for case in cases]
    except Exception as error:
        errors.append(str(error))
    recorder.start()
    for call in calls:
        try:
            call()
        except Exception as error:
            errors.append(str(error))
    kernels = sorted(recorder.finish().kernels)
    # A missing kernel is the one error that the host draws a conclusion from.
    worst = max(errors, key=lambda error: "not in libopapi" in error, default="")
    return {
        "kernels": kernels,
        "error": " ".join(_TIME_AND_PROCESS.sub("", worst).split())[:300],
        "samples": zlib.crc32(repr([(case.id, case.source()) for case in cases]).encode()),
    }
