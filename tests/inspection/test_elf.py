import ctypes
import os
import platform
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from opmatrix.inspection.elf import read_library, stub_library

NAMES = [f"aclnnKernel{number}" for number in range(3000)]
ARM_SYSTEM = Path("/usr/aarch64-linux-gnu")
needs_qemu = pytest.mark.skipif(
    not shutil.which("qemu-aarch64") and not os.environ.get("CI"), reason="needs qemu-user"
)


def write(path, names, machine):
    path.write_bytes(stub_library(path.name, names, machine))
    return path


def test_every_function_returns_zero_until_it_is_hooked(tmp_path):
    path = write(tmp_path / "libown.so", NAMES, f"EM_{platform.machine().upper()}")
    library = ctypes.CDLL(path)
    assert {library[name](7) for name in NAMES} == {0}
    hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)(lambda a, b: a - b)
    ctypes.c_void_p.in_dll(library, f"{NAMES[-1]}.hook").value = ctypes.cast(hook, ctypes.c_void_p).value
    assert (library[NAMES[-1]](50, 8), library[NAMES[-2]](50, 8)) == (42, 0)
    assert set(NAMES) < read_library(path).exported


@needs_qemu
def test_the_aarch64_code_runs(tmp_path):
    """A few instructions, put in the library's padding, call a function before and after hooking it."""
    path = write(tmp_path / "libarm.so", NAMES, "EM_AARCH64")
    with path.open("rb") as file:
        dynamic = next(ELFFile(file).iter_segments("PT_DYNAMIC"))
        function, slot = (dynamic.get_symbol_by_name(NAMES[0] + end)[0]["st_value"] for end in ("", ".hook"))
        start = dynamic["p_vaddr"] - 64

    def call(at):
        return 0x94000000 | (function - start - 4 * at) // 4 & 0x3FFFFFF

    def address(register, target, at):
        return 0x10000000 | (target - start - 4 * at) // 4 << 5 | register

    program = [
        *(0xD28000E0, call(1), 0xAA0003F3),  # x19 = f(7)
        *(address(1, start + 44, 3), address(2, slot, 4), 0xF9000041),  # f.hook = add_two
        *(0xD2800500, call(7), 0x8B130000, 0xD2800BA8, 0xD4000001),  # exit(f(40) + x19)
        *(0x91000800, 0xD65F03C0),  # add_two
    ]
    image = bytearray(path.read_bytes())
    assert not any(image[start : start + 64])
    struct.pack_into(f"<{len(program)}I", image, start, *program)
    struct.pack_into("<Q", image, 24, start)
    path.write_bytes(image)
    path.chmod(0o755)
    assert subprocess.run(["qemu-aarch64", path]).returncode == 42


@needs_qemu
@pytest.mark.skipif(not (ARM_SYSTEM / "lib/libc.so.6").exists(), reason="needs libc6-arm64-cross")
def test_glibc_on_aarch64_loads_a_stub_and_finds_its_symbols(tmp_path):
    """libc runs as a program, and looks that symbol up outside itself."""
    path = write(tmp_path / "libarm.so", [*NAMES, "__tls_get_addr"], "EM_AARCH64")
    variables = f"LD_PRELOAD={path},LD_BIND_NOW=1,LD_DEBUG=bindings"
    command = ["qemu-aarch64", "-L", ARM_SYSTEM, "-E", variables, ARM_SYSTEM / "lib/libc.so.6"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and f"to {path} [0]: normal symbol `__tls_get_addr'" in done.stderr
