"""Which copy keeps a contested name within one source, and what the others are called."""

import re
from collections.abc import Container, Iterable

from msgspec.structs import replace

from skillpack.formats.records import DOCUMENT, Diagnostic, Item, Record
from skillpack.formats.slugs import GENERIC_FOLDERS, as_qualifier, unused
from sources.tree import join

_SECONDARY_FOLDER = re.compile(r"(?i)i18n|l10n|locales|translations|examples|archived?|deprecated|vendor|dist|build")


class Candidate(Record):
    item: Item
    layers: tuple[bytes, ...]
    """Digests of its document; of that with its own files; of those with its linked files. Only those that it has."""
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


def _standing(candidate: Candidate) -> tuple[bool, ...]:
    """The signs that this is a mirror, a translation or a leftover, the surest first."""
    *parents, own = candidate.folders
    aside = any(name.startswith(".") or name.lower() == "docs" for name in parents)
    return aside, own not in (candidate.item.name, ""), any(map(_SECONDARY_FOLDER.fullmatch, parents))


def _collapse(rivals: list[Candidate], copies: list[Item], diagnostics: list[Diagnostic]) -> list[Candidate]:
    """The distinct ones, the preferred first."""
    # By folder and not by character, so that `skills` comes before `skills-ja`.
    ranked = sorted((_standing(one), len(one.folders), one.folders, place) for place, one in enumerate(rivals))
    # A mirror often lacks the linked files, or all but the document, so the fullest copy stands for the others.
    holders: dict[bytes, Candidate] = {}
    for *_, place in sorted(ranked, key=lambda rank: (rank[0], -len(rivals[rank[-1]].layers))):
        if rivals[place].layers[-1] not in holders:
            for layer in rivals[place].layers:
                holders.setdefault(layer, rivals[place])
    distinct: dict[str, Candidate] = {}
    for *_, place in ranked:
        candidate = rivals[place]
        original = holders[candidate.layers[-1]]
        distinct.setdefault(original.item.version, original)
        if candidate.item.path != original.item.path:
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
    theirs = rival.folders
    telling = [name for name in reversed(parents) if name not in theirs and name not in GENERIC_FOLDERS]
    if own != theirs[-1]:
        telling.append(own)
    options = [option for option in map(as_qualifier, telling or parents[::-1]) if option] or ["root"]
    free = next((option for option in options if option not in taken), None)
    # A hash rather than a count, so that thousands of rivals cost no more than one each.
    return free or unused(f"{options[0]}-{candidate.item.version[:6]}", taken.__contains__)
