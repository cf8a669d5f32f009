"""The generated cases, as opmatrix declares them."""

from generated import DTYPES, FUNCTIONS, OPERATORS, SHAPES

from opmatrix_cell.ops import ELEMENTARY, Variant, elementwise

variants = [Variant(str(number), shapes=(shape,)) for number, shape in enumerate(SHAPES)]
for op in OPERATORS:
    name = op.partition(".")[0]
    arity, reference = FUNCTIONS[name]
    call = f"torch.{name}({', '.join('xy'[:arity])})"
    elementwise(op, call, reference, dtypes=DTYPES, accuracy=ELEMENTARY, modes="", variants=variants)
