"""Makes a run from JUnit files that were produced elsewhere."""

from opmatrix.importing.run import import_junit

__all__ = ["import_junit"]
