"""Which skills of a segment hold a term, and with what impact (1 to 255), as bytes.

A rare term lists its slots and then their impacts. A common term has one impact for every slot, zero where it is
absent, so that it can be scored without a Python loop. The length tells the two apart.
"""

import struct
from collections.abc import Sequence
from itertools import compress

_DENSE_FROM = 10  # A term is common when one skill in this many holds it.


def pack(slots: Sequence[int], impacts: bytes | bytearray, size: int) -> bytes:
    if len(slots) * _DENSE_FROM < size:
        return struct.pack(f"<{len(slots)}H", *slots) + impacts
    dense = bytearray(size)
    for slot, impact in zip(slots, impacts, strict=True):
        dense[slot] = impact
    return bytes(dense)


def unpack(packed: bytes, size: int) -> tuple[Sequence[int], bytes]:
    if len(packed) == size:
        return list(compress(range(size), packed)), packed.replace(b"\0", b"")
    count = len(packed) // 3
    return struct.unpack_from(f"<{count}H", packed), packed[2 * count :]


def count(packed: bytes, visible: bytes) -> int:
    """How many visible skills hold the term. `visible` has 255 for each slot in the view and 0 for the rest."""
    size = len(visible)
    if len(packed) == size:
        if 0 in visible:
            packed = (int.from_bytes(packed) & int.from_bytes(visible)).to_bytes(size)
        return size - packed.count(0)
    if 0 in visible:
        return sum(map(visible.__getitem__, unpack(packed, size)[0])) // 255
    return len(packed) // 3


def total(weighted: Sequence[tuple[bytes, int]], size: int) -> list[int]:
    """Each slot's sum of impact times weight, which must fit in 32 bits."""
    # One long integer with a 32-bit lane for each slot adds up all slots at once.
    lanes = bytearray(4 * size)
    dense_sum = 0
    for packed, weight in weighted:
        if len(packed) == size:
            lanes[::4] = packed
            dense_sum += int.from_bytes(lanes, "little") * weight
    scores = list(struct.unpack(f"<{size}I", dense_sum.to_bytes(4 * size, "little")))
    for packed, weight in weighted:
        if len(packed) != size:
            for slot, impact in zip(*unpack(packed, size), strict=True):
                scores[slot] += impact * weight
    return scores
