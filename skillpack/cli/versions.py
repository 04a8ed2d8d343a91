"""`history`, `diff`, `pin`, `unpin` and `rollback`."""

import os
import re
from typing import Any

from skillpack.cli import output
from skillpack.cli.options import Flags
from skillpack.cli.wiring import first, settings_for
from skillpack.errors import UsageError
from skillpack.settings.model import Settings
from skillpack.snapshots import pins
from skillpack.snapshots.changes import VERBS, compare
from skillpack.snapshots.history import Kept
from skillpack.snapshots.library import Library
from skillpack.snapshots.lookup import find_kept
from skillpack.snapshots.states import timestamp

_NO_SNAPSHOT = "there is no snapshot yet. Run `skillpack sync` with the same sources first."


def history(words: list[str], flags: Flags) -> int:
    snapshots = Library(settings_for(words, flags)).publisher.history.snapshots()
    if flags.get("json"):
        output.say_json({"snapshots": [_describe(kept) for kept in snapshots]})
        return 0
    rows = []
    for kept in snapshots:
        changes = "+{added} -{removed} ~{changed}".format_map(kept.counts)
        lead = [kept.id, output.when(timestamp(kept.published_at)), changes]
        for name, _, served in kept.shares:
            rows.append((*lead, name, output.short(served.revision), served.subject))
            lead = ["", "", ""]
    output.say_table(("snapshot", "published", "changes", "source", "revision", "subject"), rows)
    if not snapshots:
        output.complain(_NO_SNAPSHOT)
    return 0


def _describe(kept: Kept) -> dict[str, Any]:
    sources = [
        {"name": name, "revision": served.revision, "subject": served.subject, "pinned": bool(served.pin)}
        for name, _, served in kept.shares
    ]
    return {"id": kept.id, "published_at": timestamp(kept.published_at), "sources": sources, **kept.counts}


def diff(words: list[str], flags: Flags) -> int:
    ids = [word for word in words if re.fullmatch(r"\w+", word) and not os.path.exists(word)]
    if len(ids) > 2:
        raise UsageError("diff compares two snapshots: skillpack diff [OLD [NEW]]")
    publisher = Library(settings_for([word for word in words if word not in ids], flags)).publisher
    kept = publisher.history.snapshots()
    if not kept:
        raise UsageError(_NO_SNAPSHOT)
    old = find_kept(kept, ids[0]) if ids else kept[1] if len(kept) > 1 else None
    new = find_kept(kept, ids[1]) if len(ids) > 1 else kept[0]
    if lost := next((one for one in (old, new) if one and not publisher.has(one.shares)), None):
        raise UsageError(f"the cache has lost the content of snapshot {lost.id}. Name others from `skillpack history`.")
    changes = compare(publisher.view_of(old.shares if old else []), publisher.view_of(new.shares))
    patch = "".join(change.patch() for change in changes) if flags.get("patch") else None
    if flags.get("json"):
        names: dict[str, list[str]] = {
            verb: [change.name for change in changes if change.verb == verb] for verb in VERBS
        }
        details = [{"kind": change.kind, "name": change.name, "change": change.verb} for change in changes]
        output.say_json({"old": old and old.id, "new": new.id, **names, "changes": details, "patch": patch})
        return 0
    output.say(f"{old.id if old else 'nothing'} -> {new.id}")
    output.say_table(("change", "kind", "name"), [(change.verb, change.kind, change.name) for change in changes])
    if patch:
        output.say_patch("\n" + patch)
    return 0


def pin(words: list[str], flags: Flags) -> int:
    name, revision = [*words, None, None][:2]
    return _report(pins.pin(Library(_locked_settings(words, flags, 2)), name, revision), flags)


def rollback(words: list[str], flags: Flags) -> int:
    settings = _locked_settings(words, flags, 1)
    return _report([pins.rollback(Library(settings), first(words, "rollback", "NAME")[0])], flags)


def unpin(words: list[str], flags: Flags) -> int:
    names = pins.unpin(_locked_settings(words, flags, 1), words[0] if words else None)
    if flags.get("json"):
        output.say_json({"unpinned": names})
    else:
        output.say(f"unpinned {', '.join(names)}" if names else "nothing was pinned")
    return 0


def _locked_settings(words: list[str], flags: Flags, most_words: int) -> Settings:
    settings = settings_for([], flags)
    pins.require_lock(settings._replace(lock_path="") if len(words) > most_words else settings)
    return settings


def _report(made: list[pins.Pinned], flags: Flags) -> int:
    # Put the pinned revisions on record at once, so that `status` and a further rollback start from them.
    Library(settings_for([], flags)).take({one.source.name: one.served for one in made})
    if flags.get("json"):
        output.say_json({"pinned": [{"name": one.source.name, "revision": one.served.revision} for one in made]})
    for one in made:
        if not flags.get("json"):
            output.say_note(f"pinned {one.source.name} at {one.served.revision} {one.served.subject}".rstrip())
        if one.caveat:
            output.complain(one.caveat)
    return 0
