"""What the pages about skills and commands show."""

import json
import posixpath
from functools import partial
from urllib.parse import quote, urlencode

from starlette.responses import Response

from skillpack.errors import MissingError, suggestion
from skillpack.formats.records import DOCUMENT
from skillpack.server.call import Call
from skillpack.server.hub.routes import archive_address, attachment
from skillpack.server.pages.health import findings
from skillpack.server.pages.paging import Query, Values, paged
from skillpack.server.text import clip
from skillpack.snapshots import diagnosis, lookup
from skillpack.snapshots.view import Held
from sources.tree import within

_LONGEST_QUERY = 400
_LONGEST_SHOWN = 300_000
_MOST_FILES = 2000


def skills(call: Call, query: Query) -> Values:
    words, source = query.get("q", "").strip()[:_LONGEST_QUERY], query.get("source", "")
    found = list(call.view.skills.values())
    if words and found:
        # Those that only a person may invoke are not in the index, and it is a person who asks here.
        manual = [held for held in found if held.item.manual and words.lower() in held.name]
        found = manual + lookup.search(call.library, call.view, words)
    paging = paged([held for held in found if held.part.source == source] if source else found, query)
    return {
        "words": words,
        "source": source,
        "sources": [part.source for part in call.view.parts if part.catalog.manifest.skills],
        "paging": paging,
        "rows": [(held, held.skill().description) for held in paging.items],
        "notices": call.notices(),
    }


def skill(call: Call, query: Query, name: str) -> Values:
    from skillpack.server.pages.markdown import to_html

    if (held := call.view.find(name)) is None:
        raise MissingError(f"There is no skill named {name[:140]!r}.")
    record = held.skill()
    body, files = held.body(record), record.files + record.linked
    shown = clip(body, _LONGEST_SHOWN)
    fields = {key: value for key, value in record.frontmatter.items() if key not in ("name", "description")}
    return {
        **_about(call, held),
        "skill": record,
        "text": to_html(shown, partial(_address_of, call, held, {file.path for file in files})),
        "is_cut": shown != body,
        "fields": {key: _as_text(value) for key, value in fields.items()},
        "files": [(file, _file_address(held, file.path)) for file in files[:_MOST_FILES]],
        "more_files": max(0, len(files) - _MOST_FILES),
        "archive": archive_address(held.name, record.version),
        "cost": diagnosis.cost(held),
    }


def file(call: Call, query: Query, name: str) -> Response:
    held, path = call.skill(name, query.get("version", "")), query.get("path", DOCUMENT)
    record = held.skill()
    own = next(((held, file) for file in record.files + record.linked if file.path == path), None)
    if (found := own or call.view.file_near(held, path)) is None:
        raise MissingError(f"The skill {held.name} has no file {path[:200]!r}.")
    return attachment(found[0].read(found[1]), path)


def commands(call: Call, query: Query) -> Values:
    words = query.get("q", "").strip()[:_LONGEST_QUERY]
    paging = paged([held for held in call.view.commands.values() if words.lower() in held.name.lower()], query)
    return {"words": words, "paging": paging, "rows": [(held, held.command().description) for held in paging.items]}


def command(call: Call, query: Query, name: str) -> Values:
    if (held := call.view.commands.get(name)) is None:
        raise MissingError(f"There is no command named {name[:140]!r}.{suggestion(name[:140], call.view.commands)}")
    record = held.command()
    shown = clip(record.template, _LONGEST_SHOWN)
    return {**_about(call, held), "command": record, "text": shown, "is_cut": shown != record.template}


def _about(call: Call, held: Held) -> Values:
    source = held.part.source
    served = next(standing.served for standing in call.snapshot.standings if standing.name == source)
    return {
        "held": held,
        "revision": served.revision if served else "",
        "notices": call.notices(source),
        "findings": [pair for pair in findings(call) if pair[0] == source and within(pair[1].path, held.item.path)],
    }


def _address_of(call: Call, held: Held, paths: set[str], target: str) -> str | None:
    """Another skill's document leads to its page, and any other file that is served to its download."""
    position = posixpath.normpath(posixpath.join(held.item.path, target))
    if position.startswith("/") or within(position, ".."):
        return None
    folder = posixpath.dirname(position) if posixpath.basename(position) == DOCUMENT else position
    if item := held.part.catalog.by_path.get(folder):
        for name in (f"{held.part.source}/{item.name}", item.served_name):
            if (other := call.view.find(name)) and other.item.version == item.version:
                return f"/skills/{quote(other.name)}"
    path = posixpath.relpath("/" + position, "/" + held.item.path)
    return _file_address(held, path) if path in paths or call.view.file_near(held, path) else None


def _file_address(held: Held, path: str) -> str:
    return f"/files/{quote(held.name)}?{urlencode({'path': path, 'version': held.item.version})}"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
