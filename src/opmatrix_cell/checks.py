"""The kind of pytest item that a worker runs in its own tight loop."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from opmatrix_cell.devices import Device
from opmatrix_cell.records import Result, Settings

# Set by the worker. Absent under plain pytest.
SETTINGS = pytest.StashKey[Settings]()


class CaseGroup(pytest.Item):
    """The cases of one operator in one mode. pytest costs ten times a small case, so it sees only groups.

    Collecting a group and listing its cases run no torch operator: workers are forked afterwards.
    """

    op: str
    mode: str
    varies = False

    def case_ids(self) -> list[str]:
        """Every case of the profile, as `op/mode/dtype/variant`, in a fixed order."""
        raise NotImplementedError

    def inputs_hash(self, case: str) -> str:
        """For a case that killed its process, and so could not report the hash itself."""
        raise NotImplementedError

    def check(self, case: str, device: Device) -> Result:
        """Runs one case. What the operator raises becomes a status, through `device.diagnose`."""
        raise NotImplementedError

    @staticmethod
    def check_together(cases: Sequence[tuple[CaseGroup, str]], device: Device) -> list[Result]:
        """Compiles the cases as one graph with separate inputs. Raises if that graph cannot be run."""
        raise NotImplementedError

    def repro_script(self, case: str, device_type: str) -> str:
        """A standalone script that exits non-zero while the case is wrong."""
        raise NotImplementedError
