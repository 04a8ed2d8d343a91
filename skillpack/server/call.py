"""One request, on one snapshot, as one caller."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from skillpack.errors import MissingError, UsageError, suggestion
from skillpack.formats.slugs import slug
from skillpack.hashing import fingerprint
from skillpack.server.replies import Load, Ticket
from skillpack.snapshots import lookup
from skillpack.snapshots.library import Library
from skillpack.snapshots.states import Standing
from skillpack.snapshots.view import Held, Snapshot, View

_T = TypeVar("_T")
_MOST_NOTICES = 5
_LONGEST_NAME = 250  # An earlier version answers to any qualifier, and replies repeat the name.


class Call:
    def __init__(self, library: Library, ticket: Ticket, snapshot: Snapshot | None = None) -> None:
        self.library, self.ticket, self.caller = library, ticket, ticket.caller
        self.snapshot = snapshot or library.snapshot
        self.settings = self.snapshot.settings
        self.view = self.snapshot.view(self.caller.groups)
        self.repeatable = True
        """A handler clears this where its reply depends on more than the snapshot and the caller's groups."""

    def notices(self, source: str | None = None) -> list[str]:
        """About the health of one source, or of all that the caller sees."""
        standings = (one for one in self.snapshot.visible(self.caller.groups) if source in (None, one.name))
        notices = [notice[:700] for one in standings if (notice := self._notice(one))]
        more = len(notices) - _MOST_NOTICES
        return notices if more <= 0 else [*notices[:_MOST_NOTICES], f"{more} more sources are in trouble."]

    def missing(self, message: str, *, perhaps_newer: bool = False) -> MissingError:
        return MissingError(" ".join([message, *self.notices()]), perhaps_newer=perhaps_newer)

    def skill(self, name: str, version: str = "") -> Held:
        held = self.view.find(name)
        if version and (not held or held.item.version != version):
            self.repeatable = False  # It lapses by the clock.
            if len(name) <= _LONGEST_NAME and (old := lookup.at_version(self.library, self.view, name, version)):
                return old
            raise self.missing(
                f"Version {version[:40]!r} of the skill {name[:140]!r} is not available. "
                "Call activate_skill again, and use the version that it returns.",
                perhaps_newer=re.fullmatch(r"[0-9a-f]{16}", version) is not None,
            )
        if held is None:
            raise self.missing(f"There is no skill named {name[:140]!r}.{self._nearest(name)} list_skills can search.")
        return held

    def loaded(self, held: Held) -> None:
        self.ticket.load = Load(held.part.source, held.item.served_name, held.item.version)

    def resume(self, cursor: str | None, listing: str) -> tuple[View, int]:
        """The view that a cursor was made on, and how far into the list it had come."""
        if not cursor:
            return self.view, 0
        match = re.fullmatch(r"([0-9a-f]{16})\.([0-9]{1,9})\.([0-9a-f]{6})", cursor)
        if not match or match[3] != _tag(listing):
            raise UsageError("This cursor is invalid, or belongs to another list or query. Start again without it.")
        if match[1] == self.view.id:
            return self.view, int(match[2])
        self.repeatable = False
        view = lookup.kept_view(self.library, self.snapshot, self.caller.groups, match[1])
        if view is None:
            raise MissingError("This cursor's snapshot is not held here. Start again without it.", perhaps_newer=True)
        return view, int(match[2])

    def page(
        self, cursor: str | None, listing: str, size: int, of: Callable[[View], Sequence[_T]]
    ) -> tuple[Sequence[_T], dict[str, str]]:
        """One page of a list, and the fields that lead on to the next."""
        view, start = self.resume(cursor, listing)
        items = of(view)
        end = start + max(size, len(items) // 90 + 1)  # The SDK's client gives up after 100 pages.
        return items[start:end], {"nextCursor": cursor_at(view, end, listing)} if end < len(items) else {}

    def _notice(self, standing: Standing) -> str:
        notice = standing.notice(admin=self.caller.admin)
        if not notice and standing.may_have_moved() and standing.name in self.library.starting():
            self.repeatable = False  # A sync that finds nothing new leaves the stamp as it is.
            return standing.doubt()
        return notice

    def _nearest(self, name: str) -> str:
        wanted = slug(name[:140].rpartition("/")[2])
        pieces = {wanted[start : start + 3] for start in range(max(1, len(wanted) - 2))}
        # Comparing closely is slow, so only the names that share most with the typed one are compared.
        pattern = re.compile("|".join(sorted(pieces)))
        names = [held.name for held in self.view.listed]
        likely = sorted(names, key=lambda known: (-len(pattern.findall(known)), abs(len(known) - len(wanted))))[:50]
        holding = [known for known in likely if wanted and wanted in known][:3]
        return suggestion(wanted, likely, 3) or (f" Did you mean {' or '.join(holding)}?" if holding else "")


def cursor_at(view: View, position: int, listing: str) -> str:
    return f"{view.id}.{position}.{_tag(listing)}"


def _tag(listing: str) -> str:
    return fingerprint(listing)[:6]
