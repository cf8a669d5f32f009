"""Reads what a shared library needs and exports, and writes stub libraries with no compiler."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

_SYMBOL = struct.Struct("<IBBHQQ")
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
# 64 bits, little-endian.
_IDENTITY, _ET_DYN = b"\x7fELF\x02\x01\x01", 3
_GLOBAL, _OBJECT, _FUNCTION = 1, 1, 2
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 4, 5, 6, 10, 11, 14
# Ascend servers often run kernels with 64 KiB pages.
_PAGE = 1 << 16
_CODE_SIZE = 32


@dataclass(frozen=True)
class Library:
    machine: str
    needed: list[str]
    # Weak references are left out: the library loads without them.
    undefined: set[str]
    exported: set[str]


def read_library(path: Path) -> Library:
    """Raises ELFError for a file that is not a 64-bit shared library."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        dynamic = next((each for each in elf.iter_segments() if isinstance(each, DynamicSegment)), None)
        if dynamic is None:
            return Library(elf["e_machine"], [], set(), set())

        def table(tag: str, size: int) -> bytes:
            file.seek(dynamic.get_table_offset(tag)[1] or 0)
            return file.read(size)

        # pyelftools takes seconds to walk the symbols of a library this large.
        names = table("DT_STRTAB", next(dynamic.iter_tags("DT_STRSZ"))["d_val"])
        symbols = table("DT_SYMTAB", dynamic.num_symbols() * _SYMBOL.size)

        def name(offset: int) -> str:
            return names[offset : names.index(0, offset)].decode(errors="replace")

        needed = [name(tag["d_val"]) for tag in dynamic.iter_tags("DT_NEEDED")]
    undefined, exported = set(), set()
    for offset, info, _, section, _, _ in _SYMBOL.iter_unpack(symbols):
        if section and info >> 4:
            exported.add(name(offset))
        elif info >> 4 == _GLOBAL:
            undefined.add(name(offset))
    return Library(elf["e_machine"], needed, undefined, exported)


def _x86_64(to_hook: int) -> bytes:
    # mov r11, [rip + hook]; test r11, r11; jz +3; jmp r11; xor eax, eax; ret
    return b"\x4c\x8b\x1d" + struct.pack("<i", to_hook - 7) + bytes.fromhex("4d85db 7403 41ffe3 31c0 c3")


def _aarch64(to_hook: int) -> bytes:
    if to_hook >= 1 << 20:
        raise ValueError("too many functions for one aarch64 stub library")
    # ldr x16, hook; cbz x16, +8; br x16; mov x0, #0; ret
    return struct.pack("<5I", 0x58000010 | to_hook // 4 << 5, 0xB4000050, 0xD61F0200, 0xD2800000, 0xD65F03C0)


_MACHINES: dict[str, tuple[int, Callable[[int], bytes]]] = {
    "EM_X86_64": (62, _x86_64),
    "EM_AARCH64": (183, _aarch64),
}


def stub_library(soname: str, functions: Sequence[str], machine: str) -> bytes:
    """Each function `f` returns 0, or jumps to the address that is stored in the exported pointer `f.hook`."""
    machine_code, assemble = _MACHINES[machine]
    names = [*functions, *(f"{function}.hook" for function in functions)]
    strings, offsets = bytearray(b"\0" + soname.encode() + b"\0"), []
    for name in names:
        offsets.append(len(strings))
        strings += name.encode() + b"\0"
    hashes = _hash_table(names)

    symbols_at = _HEADER.size + 4 * _SEGMENT.size
    hashes_at = symbols_at + (len(names) + 1) * _SYMBOL.size
    strings_at = hashes_at + len(hashes)
    code_at = _round_up(strings_at + len(strings), _CODE_SIZE)
    dynamic_at = _round_up(code_at + len(functions) * _CODE_SIZE, _PAGE)
    tags = {_DT_HASH: hashes_at, _DT_STRTAB: strings_at, _DT_SYMTAB: symbols_at, _DT_STRSZ: len(strings)}
    tags |= {_DT_SYMENT: _SYMBOL.size, _DT_SONAME: 1, 0: 0}
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
    entries = [code_at + index * _CODE_SIZE for index in range(len(functions))]
    hooks = [dynamic_at + len(dynamic) + index * 8 for index in range(len(functions))]
    data = dynamic + bytes(8 * len(hooks))

    image = _HEADER.pack(
        _IDENTITY, _ET_DYN, machine_code, 1, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, 4, 64, 0, 0
    )
    for kind, flags, start, size, alignment in (
        (_PT_LOAD, _READ_EXECUTE, 0, dynamic_at, _PAGE),
        (_PT_LOAD, _READ_WRITE, dynamic_at, len(data), _PAGE),
        (_PT_DYNAMIC, _READ_WRITE, dynamic_at, len(dynamic), 8),
        (_PT_GNU_STACK, _READ_WRITE, 0, 0, 16),
    ):
        image += _SEGMENT.pack(kind, flags, start, start, start, size, size, alignment)
    places = [(_FUNCTION, entry, _CODE_SIZE) for entry in entries] + [(_OBJECT, hook, 8) for hook in hooks]
    # There are no sections. The loader only asks that a defined symbol's section is not 0.
    image += bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(offset, _GLOBAL << 4 | kind, 0, 1, address, size)
        for offset, (kind, address, size) in zip(offsets, places, strict=True)
    )
    image = (image + hashes + strings).ljust(code_at, b"\0")
    image += b"".join(
        assemble(hook - entry).ljust(_CODE_SIZE, b"\0") for entry, hook in zip(entries, hooks, strict=True)
    )
    return image.ljust(dynamic_at, b"\0") + data


def _hash_table(names: Sequence[str]) -> bytes:
    buckets, chains = [0] * (len(names) + 1), [0]
    for index, name in enumerate(names, 1):
        bucket = ELFHashTable.elf_hash(name) % len(buckets)
        chains.append(buckets[bucket])
        buckets[bucket] = index
    words = [len(buckets), len(chains), *buckets, *chains]
    return struct.pack(f"<{len(words)}I", *words)


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
