"""Which copy keeps a contested name within one source, and what the others are called."""

import re
from collections.abc import Container, Iterable

from msgspec.structs import replace

from skillpack.formats.records import DOCUMENT, Diagnostic, Item, Record
from skillpack.formats.slugs import unused
from sources.tree import join

_GENERIC_FOLDERS = ("skills", "commands")


class Candidate(Record):
    item: Item
    text: bytes = b""
    """A digest of its document."""
    alone: bool = False
    """Whether the document is all there is to it."""
    is_command: bool = False

    @property
    def document(self) -> str:
        return self.item.path if self.is_command else join(self.item.path, DOCUMENT)

    @property
    def folders(self) -> list[str]:
        return re.sub(r"(?i)/command\.md$|\.md$", "", self.item.path).split("/")


def settle(candidates: Iterable[Candidate], diagnostics: list[Diagnostic]) -> tuple[list[Item], list[Item]]:
    """The items that are served, and the copies that were collapsed into them."""
    by_name: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_name.setdefault(candidate.item.name, []).append(candidate)
    served: list[Item] = []
    copies: list[Item] = []
    for rivals in by_name.values():
        if len(rivals) == 1:
            served.append(rivals[0].item)
        else:
            served += _qualify(_collapse(rivals, copies, diagnostics), diagnostics)
    return served, copies


def _preference(candidate: Candidate) -> tuple[object, ...]:
    *parents, own = candidate.folders
    aside = any(name.startswith(".") or name.lower() == "docs" for name in parents)
    return aside, own not in (candidate.item.name, ""), len(parents), candidate.alone, candidate.item.path


def _collapse(rivals: list[Candidate], copies: list[Item], diagnostics: list[Diagnostic]) -> list[Candidate]:
    distinct: dict[str, Candidate] = {}
    by_text: dict[bytes, Candidate] = {}
    for candidate in sorted(rivals, key=_preference):
        # A mirror often holds just the document, or a link to it, without the skill's other files.
        original = distinct.get(candidate.item.version) or (by_text.get(candidate.text) if candidate.alone else None)
        if original is None:
            distinct[candidate.item.version] = candidate
            by_text.setdefault(candidate.text, candidate)
        elif candidate.item.path != original.item.path:
            copies.append(candidate.item)
            message = f"a copy of {original.document}, which is served in its place"
            diagnostics.append(Diagnostic("duplicate-collapsed", "info", candidate.document, message))
    return list(distinct.values())


def _qualify(distinct: list[Candidate], diagnostics: list[Diagnostic]) -> list[Item]:
    winner, *losers = distinct
    if not losers:
        return [winner.item]
    taken: set[str] = set()
    items = []
    for loser in losers:
        taken.add(qualifier := _qualifier(loser, winner, taken))
        items.append(replace(loser.item, qualifier=qualifier, displaced=True))
        message = (
            f"{winner.document} has the name {winner.item.name!r} too, so this is served as {items[-1].served_name}"
        )
        diagnostics.append(
            Diagnostic("name-shadowed", "warning", loser.document, message, "Give it a name of its own.")
        )
    return [replace(winner.item, qualifier=_qualifier(winner, losers[0], taken)), *items]


def _qualifier(candidate: Candidate, rival: Candidate, taken: Container[str]) -> str:
    """The nearest folder that sets a candidate apart from its rival."""
    *parents, own = candidate.folders
    telling = [name for name in reversed(parents) if name not in rival.folders and name not in _GENERIC_FOLDERS]
    if own != rival.folders[-1]:
        telling.append(own)
    options = [re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:64].strip("-._") for name in telling or parents[::-1]]
    options = [option for option in options if option] or ["root"]
    free = next((option for option in options if option not in taken), None)
    # A hash rather than a count, so that thousands of rivals cost no more than one each.
    return free or unused(f"{options[0]}-{candidate.item.version[:6]}", taken.__contains__)
