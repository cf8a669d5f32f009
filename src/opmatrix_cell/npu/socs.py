"""What each family of Ascend chips can do."""

from __future__ import annotations

import re
from typing import NamedTuple


class Soc(NamedTuple):
    family: str
    # Matches the whole name that follows `Ascend`.
    names: str
    has_bfloat16: bool


# Whether a chip saturates is not here: variables change it, so torch_npu is asked.
SOCS = (
    # A bare 910B is of the first generation, and not an A2.
    Soc("910", r"910(PremiumA|ProA|A|ProB|B)", has_bfloat16=False),
    Soc("310P", r"310P\d", has_bfloat16=False),
    Soc("310B", r"310B\d", has_bfloat16=True),
    Soc("A2", r"910B\d.*", has_bfloat16=True),
    Soc("A3", r"910_93\d\d", has_bfloat16=True),
    Soc("950", r"950.*", has_bfloat16=True),
)
# A newer chip is asked everything, and declines for itself.
UNKNOWN = Soc("unknown", "", has_bfloat16=True)


def soc_named(name: str) -> Soc:
    return next((soc for soc in SOCS if re.fullmatch(f"Ascend{soc.names}", name)), UNKNOWN)
