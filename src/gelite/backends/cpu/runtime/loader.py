"""Puts a kernel's object code into memory.

Importing LLVM takes longer than a small model's first answer, and more memory. So the few kinds of
relocation that x86-64 kernels have are applied here, and only other code goes to LLVM's loader.
"""

import ctypes
import mmap
import struct
from collections import namedtuple

from gelite.backends.cpu.simd import target
from gelite.backends.cpu.simd.deferred import ENTRY
from gelite.core.rules import round_up

# ELF's records and numbers, under its own names.
_Section = namedtuple("_Section", "name type flags addr offset size link info addralign entsize")
_SECTION, _SYMBOL, _RELA = struct.Struct("<IIQQQQIIQQ"), "<IBBHQQ", "<QIIq"
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA, _SHF_ALLOC = 1, 2, 4, 2
_R_64, _R_PC32, _R_PLT32 = 1, 2, 4
_JUMP = b"\xff\x25\0\0\0\0"  # to the address that follows, which may be too far for a call

_process = ctypes.CDLL(None)


def load(code: bytes) -> int:
    """The address of the entry point. The code is never freed: a worker thread may be inside it
    even while the interpreter shuts down."""
    is_plain = target.IS_X86 and code.startswith(b"\x7fELF")
    return (is_plain and _load_directly(code)) or _load_with_llvm(code)


def _load_directly(code: bytes) -> int | None:
    start, count = struct.unpack_from("<Q12xH", code, 40)
    sections = [
        _Section(*_SECTION.unpack_from(code, start + i * _SECTION.size)) for i in range(count)
    ]

    def content(section: _Section) -> bytes:
        return code[section.offset : section.offset + section.size]

    image, places = bytearray(), {}
    for index, section in enumerate(sections):
        if section.type == _SHT_PROGBITS and section.flags & _SHF_ALLOC:
            places[index] = round_up(len(image), max(section.addralign, 1))
            image += bytes(places[index] - len(image)) + content(section)
    (table,) = (x for x in sections if x.type == _SHT_SYMTAB)
    names, symbols, entry = content(sections[table.link]), {}, 0
    for index, (at, _, _, home, value, _) in enumerate(struct.iter_unpack(_SYMBOL, content(table))):
        name = names[at : names.index(0, at)].decode()
        if home in places:
            symbols[index] = places[home] + value
            entry = symbols[index] if name == ENTRY else entry
        elif name and not home and hasattr(_process, name):
            symbols[index] = len(image)
            address = ctypes.cast(getattr(_process, name), ctypes.c_void_p).value
            image += _JUMP + struct.pack("<Q", address)
    memory = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for section in (x for x in sections if x.type == _SHT_RELA and x.info in places):
        for offset, kind, symbol, addend in struct.iter_unpack(_RELA, content(section)):
            if symbol not in symbols or kind not in (_R_64, _R_PC32, _R_PLT32):
                return None
            at, goal = places[section.info] + offset, symbols[symbol] + addend
            form, value = ("<Q", base + goal) if kind == _R_64 else ("<i", goal - at)
            struct.pack_into(form, image, at, value)
    memory[:] = image
    if _process.mprotect(ctypes.c_void_p(base), len(image), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    return base + entry


def _load_with_llvm(code: bytes) -> int:
    import llvmlite.binding as llvm

    if b"numba_" in code:
        from gelite.backends.cpu.simd.emit.codegen import register_helpers

        register_helpers()
    # llvmlite's own memory manager keeps code and constants close, as the small code model needs.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return int(engine.get_function_address(ENTRY))
