"""The generated cases, and a hand-written check of one. Run as a script, it is the bare loop."""

import itertools
import os
import time

import numpy as np
import torch

FUNCTIONS = {
    "add": (2, np.add),
    "sub": (2, np.subtract),
    "mul": (2, np.multiply),
    "maximum": (2, np.maximum),
    "minimum": (2, np.minimum),
    "neg": (1, np.negative),
    "abs": (1, np.abs),
    "sin": (1, np.sin),
    "cos": (1, np.cos),
    "tanh": (1, np.tanh),
}
OPERATORS = [f"{name}.{copy}" for name in FUNCTIONS for copy in range(5)]
DTYPES = ("float16", "bfloat16", "float32", "float64")
SHAPES = [(1 + n % 7, 1 + n // 7 % 37) for n in range(int(os.environ["BENCH_CASES"]) // 200)]


def cases():
    return list(itertools.product(OPERATORS, DTYPES, range(len(SHAPES))))


def check(op, dtype, number):
    name = op.partition(".")[0]
    arity, reference = FUNCTIONS[name]
    generator = np.random.default_rng(number)
    inputs = [
        torch.from_numpy(generator.standard_normal(SHAPES[number])).to(getattr(torch, dtype))
        for _ in range(arity)
    ]
    expected = torch.from_numpy(reference(*(x.double().numpy() for x in inputs))).to(inputs[0].dtype)
    torch.testing.assert_close(getattr(torch, name)(*inputs), expected)


if __name__ == "__main__":
    began = time.process_time()
    for case in cases():
        check(*case)
    print((time.process_time() - began) / len(cases()))
