"""What the page about the sources shows."""

from collections.abc import Iterator

from skillpack.formats.records import Diagnostic
from skillpack.server.call import Call
from skillpack.server.pages.paging import Query, Values, paged
from skillpack.snapshots import diagnosis, status

_SEVERITIES = ("error", "warning", "info")
_WITHHELD = frozenset({"excluded", "file-excluded", "file-ignored", "private-file", "skipped-folder"})
"""These name what is kept from callers on purpose."""


def sources(call: Call, query: Query) -> Values:
    admin = call.caller.admin
    return {
        "report": status.report(call.snapshot, None if admin else call.caller.groups, admin=admin),
        "settings_error": call.library.settings_error if admin else "",
        "paging": paged(sorted(findings(call), key=lambda pair: _SEVERITIES.index(pair[1].severity)), query),
    }


def findings(call: Call) -> Iterator[tuple[str, Diagnostic]]:
    return (pair for pair in diagnosis.diagnostics(call.view) if call.caller.admin or pair[1].code not in _WITHHELD)
