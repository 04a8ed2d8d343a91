"""A few terms and their postings as bytes, laid out so that one term can be read without decoding the rest.

The terms come first, each between two newlines. After a NUL come the offsets of the postings, and then the postings.
"""

import struct
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise

_SPAN = struct.Struct("<2I")


def pack(postings: Mapping[bytes, bytes]) -> bytes:
    terms = b"\n".join([b"", *postings, b"\0"])
    count = len(postings) + 1
    offsets = accumulate(map(len, postings.values()), initial=len(terms) + 4 * count)
    return b"".join([terms, struct.pack(f"<{count}I", *offsets), *postings.values()])


def find(bucket: bytes, term: bytes) -> bytes | None:
    terms_end = bucket.index(0)
    at = bucket.find(b"\n%b\n" % term, 0, terms_end)
    if at < 0:
        return None
    start, stop = _SPAN.unpack_from(bucket, terms_end + 1 + 4 * bucket.count(b"\n", 0, at))
    return bucket[start:stop]


def items(bucket: bytes) -> Iterator[tuple[str, bytes]]:
    terms_end = bucket.index(0)
    terms = bucket[:terms_end].decode().split("\n")[1:-1]
    offsets = struct.unpack_from(f"<{len(terms) + 1}I", bucket, terms_end + 1)
    return zip(terms, (bucket[start:stop] for start, stop in pairwise(offsets)), strict=True)
