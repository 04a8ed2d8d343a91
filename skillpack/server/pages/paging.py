"""One page of a long list."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

Query = Mapping[str, str]
Values = dict[str, Any]
_SIZE = 50


class Paging(NamedTuple):
    items: Sequence[Any]
    total: int
    number: int
    last: int
    query: Query

    def address(self, number: int) -> str:
        return "?" + urlencode({**self.query, "page": number})


def paged(items: Sequence[Any], query: Query) -> Paging:
    """A page that is not there gives the nearest that is."""
    typed, last = query.get("page", "").strip(), max(1, -(-len(items) // _SIZE))
    number = min(max(int(typed[:9]), 1), last) if typed.isdecimal() else 1
    return Paging(items[(number - 1) * _SIZE : number * _SIZE], len(items), number, last, query)
