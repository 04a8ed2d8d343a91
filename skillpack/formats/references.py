"""Find the files that a skill's text points to."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from skillpack.formats.templates import PLUGIN_VARIABLE

_BARE_TARGET = r"(?:[^\s()<>]|\([^\s()<>]{0,30}\)){1,300}+"
_LINK = re.compile(r"\](?:\([ \t]*(?:<([^<>\n]{1,300})>|(" + _BARE_TARGET + r")(?=[\s)]))|:[ \t]+(\.{1,2}/\S{1,300}))")
_UPWARD_PATH = re.compile(r"\.\./[\w./-]{0,300}")
_PLUGIN_PATH = re.compile(rf"(?:{PLUGIN_VARIABLE})\"?/([\w./-]{{0,300}})")
_PLACEHOLDERS = ("url", "link", "href", "path", "...")
_NOT_A_PATH = re.compile(r"^[/#~]|[:{}$*\[\]|\\]")


class References(NamedTuple):
    links: tuple[str, ...] = ()
    """Markdown links, from the file's own folder."""
    upward: tuple[str, ...] = ()
    """Paths that start with `../`, anywhere in the text."""
    plugin: tuple[str, ...] = ()
    """Paths from the plugin's root, with "." standing for any mention of that root."""


def find(data: bytes) -> References:
    if b"](" not in data and b"../" not in data and b"PLUGIN_ROOT" not in data:
        return References()
    text = data.decode("utf-8", "replace")
    plugin = [".", *_paths(_PLUGIN_PATH, text)] if "CLAUDE_PLUGIN_ROOT" in text else []
    found = (list(_targets(text)), _paths(_UPWARD_PATH, text), plugin)
    return References(*(tuple(dict.fromkeys(paths)) for paths in found))


def prose_links(data: bytes) -> Iterator[tuple[str, int]]:
    """Each link outside code, where it would be only an example, with its line."""
    fence = ""
    for number, line in enumerate(data.decode("utf-8", "replace").split("\n"), 1):
        marks = re.match(r"\s*(`{3,}|~{3,})", line)
        if marks and (not fence or marks[1].startswith(fence)):
            fence = "" if fence else marks[1]
        elif not fence and "]" in line:
            yield from ((target, number) for target in _targets(re.sub(r"`+[^`]*`+", "", line)))


def _paths(pattern: re.Pattern[str], text: str) -> list[str]:
    """Less the punctuation that ends a sentence."""
    return [path for found in pattern.findall(text) if (path := found.rstrip("./-"))]


def _targets(text: str) -> Iterator[str]:
    for groups in _LINK.findall(text):
        target = "".join(groups)
        path = unquote(re.split(r"[#?]", target)[0])
        if path and not _NOT_A_PATH.search(target) and path.lower() not in _PLACEHOLDERS:
            yield path
