"""What can be told of a macOS library without running it."""

import hashlib
import re
import struct

import lief

_SUPER_BLOB, _CODE_DIRECTORY, _AD_HOC, _SHA_256 = 0xFADE0CC0, 0xFADE0C02, 0x2, 2
# `new` and `delete`, which zig cannot hide. With no weak definitions in the header, the loader offers them to no one.
_REPLACEABLE = re.compile(r"__Z(nw|na|dl|da)")


def check(content, exports):
    lief.logging.disable()
    binary = lief.parse(content)
    assert binary.header.cpu_type == lief.MachO.Header.CPU_TYPE.ARM64
    assert binary.header.file_type == lief.MachO.Header.FILE_TYPE.DYLIB
    assert binary.build_version.platform == lief.MachO.BuildVersion.PLATFORMS.MACOS
    found = {each.name for each in binary.exported_symbols if not _REPLACEABLE.match(each.name)}
    assert found - {"__mh_dylib_header", "___dso_handle"} == {f"_{name}" for name in exports}, sorted(found)[:40]
    needed = [each.name for each in binary.libraries if each.command != lief.MachO.LoadCommand.TYPE.ID_DYLIB]
    assert needed == ["/usr/lib/libSystem.B.dylib"], needed
    # So nothing is left to be looked up in whatever else the process has loaded.
    assert all(each.has_library for each in binary.bindings), [each.symbol.name for each in binary.bindings]
    assert not binary.header.has(lief.MachO.Header.FLAGS.WEAK_DEFINES)
    # Every pointer to a function or a variable is either bound or the library's own.
    table, filled = binary.get_section("__got"), {each.address for each in [*binary.bindings, *binary.relocations]}
    assert set(range(table.virtual_address, table.virtual_address + table.size, 8)) <= filled
    check_signature(content, binary.code_signature.data_offset)


def check_signature(content, start):
    """On arm64, the kernel ends a process that maps a page whose hash is not in the signature."""
    magic, _, _, _, offset = struct.unpack_from(">5I", content, start)
    directory = content[start + offset :]
    kind, _, _, flags, hashes, _, _, count, limit, size, method, _, bits = struct.unpack_from(">9I4B", directory)
    assert (magic, kind, method, limit) == (_SUPER_BLOB, _CODE_DIRECTORY, _SHA_256, start) and flags & _AD_HOC
    pages = [content[at : min(at + (1 << bits), limit)] for at in range(0, limit, 1 << bits)]
    assert directory[hashes : hashes + count * size] == b"".join(hashlib.sha256(page).digest() for page in pages)
