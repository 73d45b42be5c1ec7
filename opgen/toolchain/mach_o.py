"""Keeps a macOS library that zig linked to its own C++ library.

zig asks the loader to look for each weak symbol in other libraries first, even a hidden one. The system's libc++ has
the same names, so the two would be mixed. No option of that linker prevents it.
"""

from __future__ import annotations

import hashlib
import struct

import lief

_FLAGS_AT, _WEAK_BINDINGS_AT = 24, 24
_WEAK = lief.MachO.Header.FLAGS.WEAK_DEFINES.value | lief.MachO.Header.FLAGS.BINDS_TO_WEAK.value


def without_weak_bindings(original: bytes) -> bytes:
    """Each such pointer already leads to the library's own copy."""
    lief.logging.disable()
    binary, content = lief.parse(original), bytearray(original)
    assert isinstance(binary, lief.MachO.Binary) and binary.dyld_info and binary.code_signature
    struct.pack_into("<I", content, _FLAGS_AT, binary.header.flags & ~_WEAK)
    struct.pack_into("<2I", content, binary.dyld_info.command_offset + _WEAK_BINDINGS_AT, 0, 0)
    _sign_first_page(content, binary.code_signature.data_offset)
    return bytes(content)


def _sign_first_page(content: bytearray, signature: int) -> None:
    """An ad hoc signature is a directory of the pages' hashes."""
    directory = signature + struct.unpack_from(">I", content, signature + 16)[0]
    hashes, page_size = struct.unpack_from(">I", content, directory + 16)[0], 1 << content[directory + 39]
    struct.pack_into("32s", content, directory + hashes, hashlib.sha256(content[:page_size]).digest())
