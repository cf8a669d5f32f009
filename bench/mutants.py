"""Plants wrong kernels across the catalogue, and counts those that the suite catches.

Run it with a torch environment's python and src on the path. Arguments are globs for operators.

A mutant is one kind of fault in one operator. It changes behaviour if torch.testing.assert_close tells it from
the real kernel, on any of the suite's inputs or on probes that torch draws without the suite's rules. It is
caught if a case that passes on the real kernel fails on it. Raising counts only for a mutant that is
also seen to give a wrong answer, since the fault may simply not apply.
"""

from __future__ import annotations

import importlib.resources
import multiprocessing
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mutants_kernels import KINDS, WRITES_TO_INPUT, Call, Kernel

from opmatrix_cell.devices import Device
from opmatrix_cell.ops import canary, declare, tensors
from opmatrix_cell.ops.check import run_trial
from opmatrix_cell.ops.declare import Operator
from opmatrix_cell.ops.modes import MODES, Mode
from opmatrix_cell.ops.plan import plan
from opmatrix_cell.ops.trial import Trial
from opmatrix_cell.records import OPERATOR_FILES, Result, Settings

TARGET = 0.99
DEVICE = Device(Settings())
FORK = multiprocessing.get_context("fork")
# What the child is running, so that a real crash of torch's can be stepped over.
IN_FLIGHT = FORK.Array("c", 400, lock=False)


class Planted(Mode):
    def __init__(self, op: str, kernel: Kernel) -> None:
        self.op, self.kernel = op, kernel

    def call(self, trial: Trial, arguments: Sequence[Any]) -> tuple[Any, tuple[str, ...]]:
        outputs = self.kernel(Call(self.op, trial, list(arguments)))
        return super().call(trial, arguments) if outputs is None else (outputs, ())


def status(trial: Trial, mode: Mode) -> str:
    result = Result("", "missing")
    run_trial(result, trial, mode, DEVICE)
    return result.status


def call_of(op: str, trial: Trial) -> Call:
    return Call(op, trial, [tensors.place(entry, "cpu").tensor for entry in trial.inputs])


def touches(kernel: Kernel, call: Call) -> bool:
    try:
        return kernel(call) is not None
    except Exception:
        return True


def differs(op: str, kernel: Kernel, trial: Trial) -> bool:
    real, planted = call_of(op, trial), call_of(op, trial)
    try:
        outputs = kernel(planted)
        if outputs is None:
            return False
        right = real.run()
    except Exception:
        return False
    try:
        for found, expected in zip([*outputs, *planted.arguments], [*right, *real.arguments], strict=False):
            torch.testing.assert_close(found, expected, equal_nan=True)
    except AssertionError:
        return True
    return False


def probes(operator: Operator, mode: Mode) -> Iterator[Trial]:
    """The operator's plainest calls, with values and layouts that owe nothing to the suite."""
    generator = torch.Generator().manual_seed(0)
    for name, recipe in plan(operator, mode).items():
        if (
            recipe.variant.name not in ("ordinary", "large-shape")
            or recipe.options is not recipe.form.options[0]
        ):
            continue
        trial = mode.trial(recipe.make(name, mode))
        for scale, layout, special in (
            (1, "transposed", 1),
            (1e-3, "strided", 1),
            (30, "contiguous", np.nan),
            (3e9, "contiguous", np.inf),
        ):
            inputs = []
            for entry in trial.inputs:
                operand = recipe.form.operands.get(entry.name)
                if operand and not operand.plain and not operand.adjust:
                    drawn = torch.randn(entry.values.shape, generator=generator, dtype=torch.float64) * scale
                    if entry.values.dtype.kind == "f":
                        drawn.view(-1)[::17] *= special
                    values = tensors.fetch(drawn.to(tensors.TORCH_DTYPES[entry.dtype])).astype(
                        entry.values.dtype
                    )
                    entry = entry._replace(values=values, layout=layout)
                inputs.append(entry)
            yield Trial(trial.source, inputs, [])


def examine(operator: Operator, fatal: set[bytes]) -> dict[str, str]:
    """For each kind: caught, survived, or harmless."""

    def safe(step: str) -> bool:
        IN_FLIGHT.value = step.encode()
        return IN_FLIGHT.value not in fatal

    outcomes = {}
    for mode_name in dict.fromkeys(mode for mode, _ in KINDS.values()):
        mode = MODES[mode_name]
        trials = {name: mode.trial(recipe.make(name, mode)) for name, recipe in plan(operator, mode).items()}
        trials = {
            name: trial for name, trial in trials.items() if safe(name) and status(trial, mode) == "pass"
        }
        probing = {f"probe {number}": trial for number, trial in enumerate(probes(operator, mode))}
        calls = {name: call_of(operator.name, trial) for name, trial in {**trials, **probing}.items()}
        for kind, (planted_in, kernel) in KINDS.items():
            if planted_in != mode_name:
                continue
            # Most kinds touch few cases. Where nothing is written, inputs placed once can tell which.
            writes = mode_name != "eager" or kind == WRITES_TO_INPUT
            planted, touched, statuses = Planted(operator.name, kernel), {}, set()
            for name, call in calls.items():
                if safe(kind + name) and (writes or touches(kernel, call)):
                    touched[name] = call.trial
                    statuses.add(status(call.trial, planted) if name in trials else "")
                    if "fail" in statuses:
                        outcomes[kind] = "caught"
                        break
            else:
                witnesses = (
                    "caught" if "error" in statuses else f"survived, as {trial.describe()} shows"
                    for name, trial in touched.items()
                    if safe(kind + name) and differs(operator.name, kernel, trial)
                )
                outcomes[kind] = next(witnesses, "harmless")
    return outcomes


def examine_apart(operator: Operator) -> dict[str, str]:
    fatal: set[bytes] = set()
    while True:
        receiver, sender = FORK.Pipe(duplex=False)
        child = FORK.Process(target=lambda pipe: pipe.send(examine(operator, fatal)), args=(sender,))
        child.start()
        child.join()
        if child.exitcode == 0:
            outcomes: dict[str, str] = receiver.recv()
            return outcomes
        if child.exitcode == 1 or IN_FLIGHT.value in fatal:
            sys.exit(f"could not examine {operator.name}")
        fatal.add(IN_FLIGHT.value)


def main(globs: list[str]) -> int:
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    torch.set_num_threads(1)
    canary.preload("backward", DEVICE)
    importlib.import_module("torch.testing")
    files = sorted(Path(str(importlib.resources.files("opmatrix_suite"))).glob(OPERATOR_FILES))
    operators = [
        operator
        for file in files
        for operator in declare.load(file)
        if not operator.forms[0].device and any(fnmatchcase(operator.name, glob) for glob in globs or ["*"])
    ]
    caught: Counter[str] = Counter()
    changing: Counter[str] = Counter()
    for operator in operators:
        for kind, outcome in examine_apart(operator).items():
            caught[kind] += outcome == "caught"
            changing[kind] += outcome != "harmless"
            if outcome.startswith("survived"):
                print(f"{operator.name}: {kind}: {outcome}", flush=True)
    for kind in KINDS:
        print(f"{caught[kind]:5} of {changing[kind]:5}  {kind}")
    total, possible = sum(caught.values()), sum(changing.values())
    share = total / max(possible, 1)
    print(
        f"torch {torch.__version__}: caught {total} of {possible} mutants ({share:.2%}) in {len(operators)} operators"
    )
    return 0 if share >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
