"""Settle what a typed ref means on the remote."""

import difflib
import re
from typing import NamedTuple

from sources.credentials import scrub
from sources.errors import SourceError
from sources.git.remote import Remote
from sources.location import Location

_SPACES = ("refs/heads/", "refs/tags/")


class Target(NamedTuple):
    want: str
    """The commit, or the annotated tag that leads to it."""
    commit: str
    path: str
    name: str = ""


def resolve(remote: Remote, location: Location) -> Target:
    if location.is_fixed:
        return Target(location.ref, location.ref, location.path)
    readings = _readings(location)
    refs = remote.refs([name for ref, _ in readings[:1] for name in _full_names(ref)])
    for ref, path in reversed(readings):
        names = [name for name in _full_names(ref) if name in refs]
        if len(names) > 1:
            choices = " or ".join(f"{location.url}#{name}{':' if path else ''}{path}" for name in names)
            raise SourceError(f"{ref!r} is both a branch and a tag: write {choices}")
        if names:
            return Target(refs[names[0]], refs.get(names[0] + "^{}", refs[names[0]]), path, names[0])
    raise _missing(remote, location, readings[0][0])


def _readings(location: Location) -> list[tuple[str, str]]:
    """Each way to split the location into a ref and a path, shortest ref first."""
    if not location.pasted:
        return [(location.ref or "HEAD", location.path)]
    space = next((space for space in _SPACES if location.ref.startswith(space)), "")
    segments = location.ref.removeprefix(space).split("/")
    return [(space + "/".join(segments[:cut]), "/".join(segments[cut:])) for cut in range(1, len(segments) + 1)]


def _full_names(ref: str) -> list[str]:
    return [ref] if ref == "HEAD" or ref.startswith("refs/") else [space + ref for space in _SPACES]


def _missing(remote: Remote, location: Location, ref: str) -> SourceError:
    if re.fullmatch(r"[0-9a-fA-F]{4,39}", ref):
        return SourceError(
            f"{ref!r} is no branch or tag of {location.url}, and an abbreviated commit id cannot be fetched: "
            f"give the full 40-character id (git rev-parse {ref})"
        )
    names = [name for name in remote.refs(_SPACES) if name.startswith(_SPACES) and not name.endswith("^{}")]
    known = sorted({name.split("/", 2)[2] for name in names})
    if not known:
        return SourceError(f"{location.url} is an empty repository: push a commit to it")
    offered = scrub(", ".join(difflib.get_close_matches(ref, known) or known[:5]))
    lacks = "default branch" if ref == "HEAD" else f"branch or tag {ref!r}"
    return SourceError(f"{location.url} has no {lacks}: name one that exists after '#', such as {offered}")
