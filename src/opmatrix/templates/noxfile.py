"""`nox -s matrix` runs matrix.toml, and `nox -s qualify` judges it too."""

import os
import shutil
import sys

try:
    from opmatrix.sessions import register
except ModuleNotFoundError:
    # This nox lives in another environment, so hand over to the one installed with opmatrix.
    command = shutil.which("opmatrix")
    if not command:
        print("opmatrix is not on PATH. Activate the environment that has it.", file=sys.stderr)
        sys.exit(2)
    os.execv(command, [command, "nox", "--", *sys.argv[1:]])

register()
