"""Puts back the install record, which Huawei's installers rewrite outside their prefix.

A process of its own does that when its input closes, and so even after we are killed. It is run by path.
"""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SET_ASIDE = ".opmatrix-original"


@contextmanager
def record_set_aside(record: Path, lock: Path, our_prefixes: Path) -> Iterator[None]:
    """Waits for any other install of this user's. Raises OSError if the record cannot be protected."""
    command = [sys.executable, "-I", __file__, str(record), str(lock), str(our_prefixes)]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as keeper:
        assert keeper.stdout
        said = keeper.stdout.readline()
        if said == "ready\n":
            try:
                yield
            finally:
                said = keeper.communicate("done")[0]
        if said:
            raise OSError(f"Cannot protect {record}: {said.strip()}")


def _keep(record: Path, lock: Path, our_prefixes: str) -> None:
    lock.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(lock, os.O_RDONLY), fcntl.LOCK_EX)
    original = record.with_name(_SET_ASIDE)
    had_folder = record.parent.exists()
    # After a power cut the original is still aside, and the record is the one that our installer wrote.
    if record.exists() and not (original.exists() and our_prefixes in record.read_text(errors="replace")):
        # Not copied: some installers refuse any prefix but the recorded one.
        record.replace(original)
    backups = set(record.parent.glob(f"{record.name}?*"))
    try:
        print("ready", flush=True)
        if not sys.stdin.read():
            time.sleep(0.5)  # We were killed, and the installer is only now dying with us.
    finally:
        for written in set(record.parent.glob(f"{record.name}*")) - backups:
            written.unlink()
        if original.exists():
            original.replace(record)
        if not had_folder:
            with suppress(OSError):
                record.parent.rmdir()


if __name__ == "__main__":
    try:
        _keep(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    except OSError as error:
        print(error)
