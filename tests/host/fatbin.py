"""Reads which device code a library holds, as `cuobjdump --list-elf` would."""

import struct

import lief

_MAGIC, _PTX = 0xBA55ED50, 1


def images_in(library):
    """Those that every source file was compiled to, as `sm_80` or `compute_75`."""
    binary = lief.parse(library)
    content, start, found = bytes(binary.get_section(".nv_fatbin").content), 0, []
    while (start := content.find(struct.pack("<I", _MAGIC), start)) >= 0:
        _, _, header, size = struct.unpack_from("<IHHQ", content, start)
        entry, start = start + header, start + header + size
        found.append(set())
        while entry < start:
            kind, _, header, size = struct.unpack_from("<HHIQ", content, entry)
            [architecture] = struct.unpack_from("<I", content, entry + 28)
            found[-1].add(f"{'compute' if kind == _PTX else 'sm'}_{architecture}")
            entry += header + size
    return set.intersection(*found)
