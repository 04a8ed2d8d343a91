"""Read a `.netrc` file.

Python's own reader drops the whole file over a BOM, an unknown key or a comment after a blank line, takes the
backslash out of `DOMAIN\\user`, and keeps one entry for each host.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_WORD = r"""(?ix) \#.* | macdef\s (?s:.*?) (?:\n\s*\n|\Z)
    | (?P<key>machine|login|password|account) \s+ (?: "(?P<quoted>(?:\\.|[^"\\])*)" | (?P<bare>\S+) )
    | \S+"""


def accounts(host: str) -> Iterator[tuple[str, str]]:
    """Each login and password for this very host. The `default` entry would go to any host, so it is never used."""
    for file in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError):
            for entry in _entries(Path(os.path.expanduser(file)).read_text("utf-8-sig", "replace")):
                if entry.get("machine", "").lower() == host and entry.keys() & {"login", "password"}:
                    yield entry.get("login", ""), entry.get("password", "")


def _entries(text: str) -> list[dict[str, str]]:
    entries: list[dict[str, str]] = [{}]
    for word in re.finditer(_WORD, text):
        key = (word["key"] or word[0]).lower()
        if key in ("machine", "default"):
            entries.append({})
        if word["key"]:
            entries[-1][key] = word["bare"] or re.sub(r"\\(.)", r"\1", word["quoted"])
    return entries
