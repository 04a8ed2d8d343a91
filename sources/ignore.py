"""Which files of a folder git would ignore, by its `.gitignore` files alone: a user's own settings have no say."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Rule(NamedTuple):
    start: int
    """How much of an absolute path lies above the rule's file."""
    pattern: re.Pattern[str]
    ignores: bool
    folders_only: bool

    def names(self, path: str, is_folder: bool) -> bool:
        """Whether the rule names this very entry, and not just a folder above it."""
        match = self.pattern.search(path[self.start :].replace(os.sep, "/"))
        return match is not None and not match.groupdict().get("ps_d") and (is_folder or not self.folders_only)


Rules = tuple[Rule, ...]


def read(folder: str) -> Rules:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    rules = []
    file = Path(folder, ".gitignore")
    lines = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() and not file.is_symlink() else []
    for line in map(str.rstrip, lines):
        with suppress(ValueError, re.error):  # Git passes over a malformed line too.
            pattern = GitIgnoreSpecPattern(line.removesuffix("/"))
            if pattern.regex and pattern.include is not None:
                rules.append(Rule(len(os.path.join(folder, "")), pattern.regex, pattern.include, line.endswith("/")))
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
