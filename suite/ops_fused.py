"""The fused torch_npu operators that language models depend on. They are planned on an NPU only."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    COMPOSED,
    ELEMENTARY,
    NORMWISE,
    Array,
    Mask,
    Operand,
    Operator,
    Output,
    elementwise,
    operator,
)
from opmatrix_suite.common import NONFINITE, attention, erfc, fixed, inverse_rms, rms_norm, sigmoid, softmax

ON_NPU: dict[str, Any] = {"device": "npu", "dtypes": ("float16", "bfloat16", "float32")}
# Large scores make a softmax ill-conditioned.
LARGE_SCORES = ("*offset", "*scaled-up", "*negative", *NONFINITE)
HEADS = Operand("b 2 s 16", within=(-1, 1))
QKV: dict[str, Any] = {
    "q": HEADS,
    "k": HEADS,
    "v": "b 2 s 16",
    "accuracy": NORMWISE,
    "without": LARGE_SCORES,
    "large": {"b": 2, "s": 300},
}
BNSD = "num_heads=2, input_layout='BNSD', scale_value=0.25"


def fused(name: str, arguments: str, reference: Any, picked: str = "", **settings: Any) -> Operator:
    # These kernels promise nothing for empty or nonfinite input.
    defaults = {**ON_NPU, "accuracy": ELEMENTARY, "modes": "", "empty": "", "without": NONFINITE}
    return operator(name, f"torch_npu.{name}({arguments}){picked}", reference, **{**defaults, **settings})


def with_statistic(x: Array, w: Array, epsilon: float = 1e-6) -> tuple[Array, Output]:
    return rms_norm(x, w, epsilon), Output(inverse_rms(x, epsilon), "float32")


def add_rms_norm(x: Array, y: Array, w: Array, computed_in: str) -> tuple[Any, ...]:
    # The sum may be rounded to the inputs' dtype before its statistic is taken.
    statistic = inverse_rms(x + y)
    slack = statistic * {"float16": 2.0**9, "bfloat16": 2.0**12}.get(computed_in, 0)
    return rms_norm(x + y, w), Output(statistic, "float32", scale=slack), x + y


def add_layer_norm(x: Array, y: Array, w: Array, bias: Array) -> Output:
    total = x + y
    centred = total - total.mean(-1, keepdims=True)
    gain = inverse_rms(centred, 1e-5) * w
    return Output(
        centred * gain + bias, scale=np.abs(total).max(-1, keepdims=True) * np.abs(gain) + np.abs(bias)
    )


def swiglu(x: Array, dim: int = -1) -> Any:
    gate, value = np.split(x, 2, dim)
    return gate * sigmoid(gate) * value


def gelu_mul(x: Array) -> Output:
    gate, value = np.split(x, 2, -1)
    return Output(gate * erfc(-gate / math.sqrt(2)) / 2 * value, scale=np.abs(gate * value))


def rotary(x: Array, cos: Array, sin: Array, rotary_mode: str = "half") -> Output:
    if rotary_mode == "half":
        first, second = np.split(x, 2, -1)
        turned = np.concatenate([-second, first], -1)
    else:
        turned = np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    return Output(x * cos + turned * sin, scale=np.abs(x * cos) + np.abs(turned * sin))


def top_experts(x: Array) -> tuple[Array, Output]:
    weights = softmax(x)
    order = np.argsort(-weights, kind="stable")
    best = np.take_along_axis(weights, order[:, :3], -1)
    # Weights that round to the same half may come in either order.
    close = (best[:, 1:] > best[:, :-1] * (1 - 2.0**-6)).any(-1, keepdims=True)
    return best[:, :2], Output(order[:, :2], "int32", undefined=close)


def keeps_a_key(hidden: Array) -> Any:
    return hidden & (np.arange(hidden.shape[-1]) > 0)


ROWS: dict[str, Any] = {"x": "a b n", "w": "n"}
fused("npu_rms_norm", "x, w", with_statistic, options=[{}, {"epsilon": 0.25}], **ROWS).also(
    "output",
    "torch_npu.npu_rms_norm(x, w)[0]",
    rms_norm,
    options=[{}],
    modes="backward",
    without=("*size=1", *NONFINITE),
)
fused(
    "npu_gemma_rms_norm",
    "x, w",
    lambda x, w: Output(rms_norm(x, 1 + w), scale=np.abs(rms_norm(x))),
    "[0]",
    without=("*transposed", "*strided", "*expanded", "*mixed-layouts", *NONFINITE),
    **ROWS,
)
fused("npu_add_rms_norm", "x, y, w", add_rms_norm, y="a b n", sees_dtype=True, **ROWS)
fused("npu_add_layer_norm", "x, y, w, v", add_layer_norm, "[0]", y="a b n", v="n", **ROWS)
fused(
    "npu_swiglu",
    "x",
    swiglu,
    x="2*a 2*n",
    options=[{}, {"dim": 0}],
    modes="backward",
    without=("*scaled-up", *NONFINITE),
)
fused("npu_gelu_mul", "x", gelu_mul, x="a 2*n")
fused(
    "npu_rotary_mul",
    "x, c, s",
    rotary,
    x="b l 2 64",
    c=fixed("1 l 1 64", (-1, 1)),
    s=fixed("1 l 1 64", (-1, 1)),
    options=[{}, {"rotary_mode": "interleave"}],
    modes="backward",
)
fused(
    "npu_scaled_masked_softmax",
    "x, m, 0.5",
    lambda x, m: softmax(np.where(m, -np.inf, x * 0.5)),
    x="b 2 32 64",
    m=Mask("b 1 32 64", adjust=keeps_a_key),
    accuracy=NORMWISE,
    without=LARGE_SCORES,
)
fused(
    "npu_moe_gating_top_k_softmax",
    "x, None, 2",
    top_experts,
    "[:2]",
    x="a n",
    at_least={"n": 4},
    accuracy=COMPOSED,
    without=LARGE_SCORES,
)
fused(
    "npu_fusion_attention", "q, k, v, 2, 'BNSD', scale=0.25", attention, "[0]", modes="backward", **QKV
).also(
    "mask",
    "torch_npu.npu_fusion_attention(q, k, v, 2, 'BNSD', atten_mask=m, scale=0.25)[0]",
    lambda q, k, v, hidden: attention(q, k, v, ~hidden),
    m=Mask("s s", adjust=keeps_a_key),
)
fused(
    "npu_prompt_flash_attention",
    f"q, k, v, {BNSD}, next_tokens=2147483647",
    attention,
    dtypes=("float16", "bfloat16"),
    **QKV,
)
fused(
    "npu_incre_flash_attention",
    f"q, k, v, {BNSD}",
    attention,
    dtypes=("float16", "bfloat16"),
    **{**QKV, "q": Operand("b 2 1 16", within=(-1, 1))},
)
# Before the A2 generation, this name stands for another formula below zero; torch_npu documents both.
elementwise(
    "npu_fast_gelu",
    "torch_npu.npu_fast_gelu(x)",
    lambda x: x * sigmoid(1.702 * x),
    accuracy=COMPOSED,
    scale=np.abs,
    modes="backward",
    without=(*NONFINITE, "*empty", "*huge", "*extremes"),
    **ON_NPU,
)
