"""`list`, `search` and `show`: what an agent would get."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from skillpack.cli import output
from skillpack.cli.once import reading, report_failures, synced
from skillpack.cli.options import Flags
from skillpack.cli.wiring import first, settings_for
from skillpack.errors import MissingError
from skillpack.formats.descriptions import shorten
from skillpack.server import prompts
from skillpack.server.activation import activate
from skillpack.server.call import Call
from skillpack.server.replies import OWNER, Ticket
from skillpack.snapshots import lookup
from skillpack.snapshots.view import Held

Listing = dict[str, list[dict[str, Any]]]


def list_all(words: list[str], flags: Flags) -> int:
    return _run(words, flags, lambda call: _listing(call.view.listed, call.view.prompts), _say_listing)


def search(words: list[str], flags: Flags) -> int:
    query, sources = first(words, "search", "QUERY")

    def find(call: Call) -> Listing:
        return _listing(lookup.search(call.library, call.view, query)[: flags.get("limit", 10)], {})

    return _run(sources, flags, find, _say_listing)


def show(words: list[str], flags: Flags) -> int:
    name, sources = first(words, "show", "NAME")

    def find(call: Call) -> Listing:
        if not call.view.find(name) and (held := call.view.commands.get(name)):
            listing = _listing([], {name: held})
            listing["commands"][0]["content"] = held.command().template
            return listing
        held = call.skill(name)
        listing, files = _listing([held], {}), [file.path for file in held.skill().files]
        listing["skills"][0] |= {"files": files, "content": activate(call, held, limit=sys.maxsize)}
        return listing

    return _run(sources, flags, find, lambda found: output.say((found["skills"] + found["commands"])[0]["content"]))


def _run(sources: list[str], flags: Flags, find: Callable[[Call], Listing], say: Callable[[Listing], None]) -> int:
    with synced(settings_for(sources, flags), flags) as library:
        try:
            listing = reading(library, lambda: find(Call(library, Ticket(OWNER))))
        except MissingError as error:
            output.complain(str(error).replace("list_skills can search", "`skillpack search` can search"))
            return 1
        (output.say_json if flags.get("json") else say)(listing)
        status = report_failures(library)
        if not status and not any(listing.values()):
            output.complain("nothing found")
        return status


def _listing(skills: Iterable[Held], commands: dict[str, Held]) -> Listing:
    def origin(held: Held) -> dict[str, str]:
        return {"source": held.part.source, "version": held.item.version, "path": held.item.path}

    return {
        "skills": [{"name": held.name, "description": held.skill().description, **origin(held)} for held in skills],
        "commands": [prompts.describe(name, held) | origin(held) for name, held in commands.items()],
    }


def _say_listing(listing: Listing) -> None:
    length = 100 if sys.stdout.isatty() else 1024
    for kind in ("skills", "commands"):
        if entries := listing[kind]:
            rows = [(entry["name"], entry["source"], shorten(entry["description"], length)) for entry in entries]
            if kind == "commands" and listing["skills"]:
                output.say("")
            output.say_table((kind[:-1], "source", "description"), rows)
