"""`sync` and `status`."""

from skillpack.cli import output
from skillpack.cli.once import report_failures, synced
from skillpack.cli.options import Flags
from skillpack.cli.wiring import settings_for
from skillpack.snapshots.library import Library
from skillpack.snapshots.status import report


def sync(words: list[str], flags: Flags) -> int:
    with synced(settings_for(words, flags), flags) as library:
        with output.progress() as progress:
            for name, poller in library.pollers.items():
                progress(name, "indexing")
                poller.tidy_and_wait(index=True)
        _print(library, flags)
        return report_failures(library)


def status(words: list[str], flags: Flags) -> int:
    library = Library(settings_for(words, flags))
    _print(library, flags)
    for standing in library.snapshot.standings:
        if standing.error and not flags.get("json"):
            output.say_note(standing.notice(admin=True))
    return 0


def _print(library: Library, flags: Flags) -> None:
    state = report(library.snapshot)
    if flags.get("json"):
        output.say_json(state)
        return
    rows = [
        (
            source["name"],
            source["health"],
            source["revision"] and f"{output.short(source['revision'])}{' (pinned)' * source['pinned']}",
            source["skills"],
            source["commands"],
            output.when(source["synced_at"]),
            source["location"],
        )
        for source in state["sources"]
    ]
    output.say_table(("source", "health", "revision", "skills", "commands", "synced", "location"), rows)
    output.say(f"\nsnapshot {state['snapshot'] or 'none yet'}")
