"""Running calls through inductor as one graph, with proof that its code ran."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch

from opmatrix_cell.ops import tensors
from opmatrix_cell.ops.trial import Trial

GENERATED, VIEW = "inductor:generated", "inductor:view"
# In inductor's wrapper code, a call to an eager kernel follows a comment that names the nodes behind it.
_EAGER_CALL = re.compile(
    r"Source Nodes: \[(?P<nodes>[^\]]*)\].*\n(?:\s*#.*\n)*"
    r"\s*(?:\w+ = )?(?:extern_kernels|torch\.ops\.\w+|aten)\.(?P<kernel>\w+)(?P<rest>.*)"
)


class NotCompiled(RuntimeError):
    pass


def _graph_source(slots: Sequence[Trial]) -> str:
    lines, parameters, calls = [], [], []
    for number, trial in enumerate(slots):
        own = [f"{name}{number}" for name in trial.names]
        lines.append(f"def slot_{number}({', '.join(trial.names)}): return {trial.source}")
        parameters += own
        calls.append(f"slot_{number}({', '.join(own)})")
    # Dynamo hands an empty graph to no compiler, and a call such as x.contiguous() may leave one.
    lines.append(f"def graph({', '.join([*parameters, 'anchor'])}): return {', '.join(calls)}, anchor.t()")
    return "\n".join(lines)


class _Witness:
    """Stands between dynamo and inductor, to see which graph was compiled and how often the result ran."""

    def __init__(self, compile_fx: Any) -> None:
        self.compile_fx = compile_fx
        self.slot_of: dict[str, int] = {}
        self.runs = 0
        self.entered = False

    def __call__(self, module: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.entered:  # compile_fx calls itself
            return self.compile_fx(module, *arguments, **keywords)
        self.entered = True
        placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
        for node in module.graph.nodes:
            frame = re.search(r"in slot_(\d+)", node.meta.get("stack_trace") or "")
            if frame and node.op != "placeholder":
                self.slot_of[node.name] = int(frame[1])
                for used in set(node.all_input_nodes).intersection(placeholders):
                    self.slot_of[f"arg{placeholders.index(used)}_1"] = int(frame[1])
        code = self.compile_fx(module, *arguments, **keywords)

        def counted(*inputs: Any) -> Any:
            self.runs += 1
            return code(*inputs)

        return counted

    def eager_kernels(self, code: str) -> dict[int, list[str]]:
        kernels = defaultdict(list)
        for call in _EAGER_CALL.finditer(code):
            names = re.findall(r"arg\d+_1", call["rest"]) + call["nodes"].split(", ")
            for slot in {self.slot_of[name] for name in names if name in self.slot_of}:
                kernels[slot].append(f"eager:{call['kernel']}")
        return kernels


def _only_views(result: Any, arguments: Sequence[Any]) -> bool:
    inputs = {tensor.untyped_storage().data_ptr() for tensor in arguments}
    return all(
        torch.is_tensor(output) and output.untyped_storage().data_ptr() in inputs
        for output in tensors.flatten(result)
    )


def run(trials: Sequence[Trial], arguments: Sequence[Sequence[Any]]) -> list[tuple[Any, tuple[str, ...]]]:
    """Each trial's result and kernels. Trials that differ only in their values take turns in one slot."""
    from torch._inductor import compile_fx
    from torch._inductor.utils import run_and_get_code

    by_signature = defaultdict(list)
    for number, trial in enumerate(trials):
        by_signature[trial.describe()].append(number)
    slots = list(by_signature.values())
    source = _graph_source([trials[turns[0]] for turns in slots])
    names = tensors.namespace(source)
    exec(source, names)
    graph = torch.compile(names["graph"], backend="inductor", fullgraph=True, dynamic=False)
    anchor, rounds = torch.empty(2, 3), max(map(len, slots))
    results: dict[int, Any] = {}

    def run_rounds() -> None:
        for turn in range(rounds):
            playing = [turns[min(turn, len(turns) - 1)] for turns in slots]
            outputs = graph(*(tensor for number in playing for tensor in arguments[number]), anchor)
            results.update(zip(playing, outputs))

    witness = _Witness(compile_fx.compile_fx)
    torch._dynamo.reset()
    with mock.patch.object(compile_fx, "compile_fx", witness):
        _, codes = run_and_get_code(run_rounds)
    if witness.runs != rounds or not codes:
        raise NotCompiled("the call ran without inductor; is TORCHDYNAMO_DISABLE or suppress_errors set?")
    eager = witness.eager_kernels("\n".join(codes))
    kernels = {
        number: tuple(dict.fromkeys(eager[slot]))
        or (VIEW if _only_views(results[number], arguments[number]) else GENERATED,)
        for slot, turns in enumerate(slots)
        for number in turns
    }
    return [(results[number], kernels[number]) for number in range(len(trials))]
