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
# In inductor's wrapper code, a call to an eager kernel mostly follows a comment that names the nodes behind it.
_EAGER_CALL = re.compile(
    r"(?:Source Nodes: \[(?P<nodes>[^\]]*)\].*\n(?: *#.*\n)*)?"
    r"^ +(?:\w+ = )?(?:extern_kernels|torch\.ops\.(?!inductor)\w+|aten)\.(?P<kernel>\w+)(?P<rest>.*)",
    re.MULTILINE,
)


class NotCompiled(RuntimeError):
    pass


def _graph_source(slots: Sequence[Trial]) -> str:
    lines, parameters, calls = [], [], []
    for number, trial in enumerate(slots):
        own = [f"{name}{number}" for name in trial.names]
        lines.append(f"def slot_{number}({', '.join(trial.names)}): return {trial.source}")
        parameters += own
        calls.append(f"(slot_{number}({', '.join(own)}), anchor.t())")
    # A view of the anchor marks where each slot's nodes end. It also keeps the graph from being empty, as
    # x.contiguous() may leave it, since dynamo hands an empty graph to no compiler.
    lines.append(f"def graph({', '.join([*parameters, 'anchor'])}): return [{', '.join(calls)}]")
    return "\n".join(lines)


class _Witness:
    """Stands between dynamo and inductor, to see which graph was compiled and how often the result ran."""

    def __init__(self, compile_fx: Any) -> None:
        self.compile_fx = compile_fx
        self.slot_of: dict[str, int] = {}
        self.slots_of_inputs: list[int] = []
        self.runs = 0
        self.entered = False

    def __call__(self, module: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.entered:  # compile_fx calls itself
            return self.compile_fx(module, *arguments, **keywords)
        self.entered, slot = True, 0
        *nodes, _output = module.graph.nodes
        (anchor,) = nodes[-1].all_input_nodes
        for node in nodes:
            self.slot_of[node.name] = slot
            slot += anchor in node.all_input_nodes
        self.slots_of_inputs = [
            self.slot_of[next(iter(node.users)).name]
            for node in nodes
            if node.op == "placeholder" and node.users
        ]
        try:
            code = self.compile_fx(module, *arguments, **keywords)
        finally:
            # Dynamo may start over, as it does for a 0-dim float64 input.
            self.entered = False

        def counted(*inputs: Any) -> Any:
            self.runs += 1
            return code(*inputs)

        return counted

    def eager_kernels(self, code: str, slots: int) -> dict[int, list[str]]:
        kernels, slot_of = defaultdict(list), dict(self.slot_of)
        inputs = re.findall(r"arg\d+_1", "".join(re.findall(r".* = args\n", code)))
        if len(inputs) == len(self.slots_of_inputs):
            slot_of.update(zip(inputs, self.slots_of_inputs))
        for call in _EAGER_CALL.finditer(code):
            names = re.findall(r"\w+", call["nodes"] or "") + re.findall(r"arg\d+_1", call["rest"])
            owners = {slot_of[name] for name in names if name in slot_of} if slots > 1 else {0}
            if not owners:
                raise NotCompiled(f"cannot tell which case of a shared graph called {call['kernel']}")
            for owner in owners:
                kernels[owner].append(f"eager:{call['kernel']}")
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
            results.update((number, result) for number, (result, _) in zip(playing, outputs))

    witness = _Witness(compile_fx.compile_fx)
    torch._dynamo.reset()
    with mock.patch.object(compile_fx, "compile_fx", witness):
        _, codes = run_and_get_code(run_rounds)
    if witness.runs != rounds or not codes:
        raise NotCompiled("the call ran without inductor; is TORCHDYNAMO_DISABLE or suppress_errors set?")
    eager = witness.eager_kernels("\n".join(codes), len(slots))
    kernels = {
        number: tuple(dict.fromkeys(eager[slot]))
        or (VIEW if _only_views(results[number], arguments[number]) else GENERATED,)
        for slot, turns in enumerate(slots)
        for number in turns
    }
    return [(results[number], kernels[number]) for number in range(len(trials))]
