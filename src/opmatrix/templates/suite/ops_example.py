"""An operator of your own. Any ops_*.py file in this folder is collected."""

import numpy as np

from opmatrix_cell.ops import COMPOSED, elementwise

# The name, the call, and a NumPy reference. Dtypes, shapes, layouts and special values are generated.
elementwise(
    "squared_relu",
    "F.relu(x).square()",
    lambda x: np.maximum(x, 0) ** 2,
    accuracy=COMPOSED,
    breakpoints=(0,),
)
