import re
import textwrap

import numpy as np
import pytest

from helpers import REPOSITORY
from opmatrix_cell.ops import declare, elementwise, operator, tolerance


@pytest.mark.parametrize(
    ("declaration", "advice"),
    [
        (lambda: operator("mm", "torch.mm(x, y)", np.matmul, x="m k"), "y in `torch.mm(x, y)` has no shape"),
        (lambda: elementwise("sin", "torch.sin(x)", np.sin, dtype=("float32",)), "dtype is neither"),
        (lambda: elementwise("sin", "torch.sin(x)", np.sin, dtypes=("float",)), "'float' is not a dtype"),
        (lambda: elementwise("sin", "torch.sin(x)", np.sin, modes="grad"), "'grad' is not a mode"),
        (lambda: elementwise("add", "torch.add(x, y)", np.add, scalars="z"), "'z' is not a varied operand"),
        (lambda: elementwise("a/b", "torch.sin(x)", np.sin), "cannot be part of a case id"),
    ],
)
def test_a_mistake_is_refused_when_declared(declaration, advice):
    with pytest.raises(declare.DeclarationError, match=re.escape(advice)):
        declaration()


def test_the_catalogue_has_300_operators_beside_the_fused_ones():
    operators = declare.load(REPOSITORY / "src/opmatrix/templates/suite/ops_catalogue.py")
    fused = [entry for entry in operators if entry.forms[0].device == "npu"]
    assert len({entry.name for entry in operators}) == len(operators)
    assert len(operators) - len(fused) >= 300
    assert len(fused) >= 10


def test_the_examples_in_the_manual_declare_operators(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/operators.md").read_text(), re.DOTALL)
    (tmp_path / "ops_manual.py").write_text(textwrap.dedent("\n".join(examples)))
    assert len(declare.load(tmp_path / "ops_manual.py")) == 2


def test_the_manual_has_the_real_tolerances():
    manual = (REPOSITORY / "docs/operators.md").read_text()
    classes = [value for value in vars(tolerance).values() if isinstance(value, tolerance.Accuracy)]
    assert classes
    for accuracy in classes:
        assert f"| `{accuracy.name.upper()}` | {accuracy.half} | {accuracy.full} |" in manual
