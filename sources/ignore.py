"""Which files of a folder git would ignore, by its `.gitignore` files alone: a user's own settings have no say."""

import codecs
import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Rule(NamedTuple):
    start: int
    """How much of an absolute path lies above the rule's file."""
    pattern: re.Pattern[bytes]
    ignores: bool
    folders_only: bool
    anchored: bool

    def names(self, path: str, is_folder: bool) -> bool:
        """Whether the rule names this very entry, and not just a folder above it."""
        part = path[self.start :].replace(os.sep, "/") if self.anchored else path.rpartition(os.sep)[2]
        return (is_folder or not self.folders_only) and self.pattern.fullmatch(os.fsencode(part)) is not None


Rules = tuple[Rule, ...]


def read(folder: str) -> Rules:
    from dulwich.ignore import read_ignore_patterns
    from dulwich.wildmatch import MalformedPattern, translate

    file = Path(folder, ".gitignore")
    if file.is_symlink() or not file.is_file():
        return ()
    rules, start = [], len(os.path.join(folder, ""))
    # The usual list for macOS holds `Icon\r\r`. Git keeps one return, and dulwich would ignore a plain `Icon`.
    text = re.sub(rb"(?m)\r\r$", b"[\r]", file.read_bytes().removeprefix(codecs.BOM_UTF8))
    for line in read_ignore_patterns(io.BytesIO(text)):
        glob = line.removeprefix(b"!").removesuffix(b"/")
        with suppress(MalformedPattern, re.error):  # Git passes over a malformed line too.
            pattern = re.compile(translate(glob.removeprefix(b"/")), re.DOTALL)
            rules.append(Rule(start, pattern, not line.startswith(b"!"), line.endswith(b"/"), b"/" in glob))
    return tuple(rules)


def inherited(folder: str) -> Rules:
    """The rules that a checkout's upper folders lay on this one."""
    line = [Path(folder), *Path(folder).parents]
    top = next((index for index, upper in enumerate(line) if os.path.exists(upper / ".git")), 0)
    rules: Rules = ()
    for index in range(top, 0, -1):
        if os.path.exists(line[index] / ".gitignore"):
            rules += read(str(line[index]))
        _, rules = enter(rules, str(line[index - 1]))
    return rules


def ignores(rules: Rules, path: str, *, is_folder: bool = False) -> bool:
    return next((rule.ignores for rule in reversed(rules) if rule.names(path, is_folder)), False)


def enter(rules: Rules, folder: str) -> tuple[bool, Rules]:
    """Whether a folder is ignored, and the rules that tell its own files apart.

    A rule such as `*` ignores a folder with all that is in it, and so says nothing about any one file there.
    """
    if not ignores(rules, folder, is_folder=True):
        return False, rules
    return True, tuple(rule for rule in rules if not rule.names(os.path.join(folder, "\0"), False))
