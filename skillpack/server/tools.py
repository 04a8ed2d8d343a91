"""The three tools."""

import base64
import json
import os
import posixpath
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, Protocol
from urllib.parse import unquote

from skillpack.errors import UsageError, suggestion
from skillpack.formats.records import DOCUMENT, File
from skillpack.formats.templates import fill_folders
from skillpack.server import overview, uris
from skillpack.server.activation import activate, read_on
from skillpack.server.call import Call, cursor_at
from skillpack.server.text import TEXT_LIMIT, as_text, clip, mime_type, window
from skillpack.snapshots import directories, lookup
from skillpack.snapshots.view import Held

Json = dict[str, Any]
_SEARCH_RESULTS = 10
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NAME = {"type": "string", "description": "The skill's name."}
_SCHEMAS: dict[str, tuple[Json, list[str]]] = {
    "list_skills": (
        {
            "query": {"type": "string", "description": "The task, or keywords. Omit it to list every skill."},
            "limit": {"type": "integer", "description": "The most skills to return; 10 by default with a query."},
            "cursor": {"type": "string", "description": "next_cursor from the previous page, with the same query."},
        },
        [],
    ),
    "activate_skill": (
        {"name": _NAME, "header_only": {"type": "boolean", "description": "Only its frontmatter and file list."}},
        ["name"],
    ),
    "read_resource": (
        {
            "name": _NAME,
            "path": {"type": "string", "description": "The file's path from the skill's folder. A folder is listed."},
            "version": {"type": "string", "description": "The version that activate_skill returned."},
            "offset": {"type": "integer", "description": "The byte to read on from, where a reply was cut."},
        },
        ["name", "path"],
    ),
}


class Toolset(Protocol):
    """Further tools, which the settings turn on."""

    async def describe(self, call: Call) -> list[Json]: ...

    async def run(self, call: Call, name: str, arguments: Json) -> Json | None:
        """None for a tool that is not one of these, or that the caller may not see."""

    async def close(self) -> None: ...


def describe(call: Call) -> list[Json]:
    descriptions = {
        "list_skills": "Search the organisation's skills, best match first, or list them all.",
        "activate_skill": f"Load a skill's instructions, before a task that it fits.\n\n{overview.catalog(call)}",
        "read_resource": "Read one of a skill's files.",
    }
    return [
        {
            "name": name,
            "description": descriptions[name],
            "inputSchema": {"type": "object", "properties": properties} | ({"required": required} if required else {}),
            "annotations": {"readOnlyHint": True, "idempotentHint": True, "openWorldHint": False},
            "_meta": {"anthropic/alwaysLoad": True},
        }
        for name, (properties, required) in _SCHEMAS.items()
    ]


def run(call: Call, name: str, arguments: Mapping[str, Any]) -> Json:
    properties, required = _SCHEMAS[name]
    given = {key: _typed(key, arguments[key], properties[key]) for key in properties if arguments.get(key) is not None}
    if missing := [key for key in required if key not in given]:
        raise UsageError(f"{name} needs the argument {missing[0]!r}.")
    return TOOLS[name](call, **given)


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def error_result(error: Exception) -> Json:
    return text_result(clip(str(error).encode(errors="replace").decode(), TEXT_LIMIT), is_error=True)


def _typed(key: str, value: object, schema: Json) -> object:
    """Models often send a number or a truth value as text."""
    text = str(value).strip()
    if schema["type"] == "string" and isinstance(value, str):
        return value if key == "path" else text
    if schema["type"] == "boolean" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if schema["type"] == "integer" and (digits := text.removesuffix(".0")).isascii() and digits.isdigit():
        return int(digits[:18])
    wanted = {"string": "a string", "boolean": "true or false", "integer": "a whole number, zero or more"}
    raise UsageError(f"The argument {key!r} must be {wanted[schema['type']]}.")


def _list_skills(call: Call, query: str = "", limit: int = 0, cursor: str = "") -> Json:
    notices = call.notices()
    if notices and not call.view.parts:
        raise UsageError(" ".join(notices))
    listing = f"list_skills {query}"
    view, start = call.resume(cursor, listing)
    found = lookup.search(call.library, view, query) if query else view.listed
    if not query and not start:
        headlines = [(part.source, one) for part in view.parts for one in part.catalog.manifest.headlines]
        notices += [f"{source}: {one.path}: {one.message} ({one.code})"[:400] for source, one in headlines[:5]]
    skills: list[Json] = []
    reply: Json = {"skills": skills, "total": len(found)} | ({"diagnostics": notices} if notices else {})
    room = TEXT_LIMIT - len(_json(reply).encode()) - 100
    for held in found[start : start + (limit or (_SEARCH_RESULTS if query else 2000))]:
        entry = {"name": held.name, "description": held.skill().description}
        if (room := room - len(_json(entry).encode()) - 1) < 0:
            break
        skills.append(entry)
    if start + len(skills) < len(found):
        reply["next_cursor"] = cursor_at(view, start + len(skills), listing)
    return text_result(_json(reply)) | {"structuredContent": reply}


def _activate_skill(call: Call, name: str, header_only: bool = False) -> Json:
    return text_result(activate(call, call.skill(name), header_only=header_only))


def _read_resource(call: Call, name: str, path: str, version: str = "", offset: int = 0) -> Json:
    held = call.skill(name, version)
    path, file, data = _read(call, held, path)
    text = as_text(path, data)
    kind = mime_type(path, is_text=text is not None) if file else "text/plain"
    if text is None:
        encoded = base64.b64encode(data).decode()
        if kind in _IMAGES:
            return {"content": [{"type": "image", "data": encoded, "mimeType": kind}], "isError": False}
        address = uris.uri(held.name, path.replace("../", "_/"))
        resource = {"uri": address, "mimeType": kind, "blob": encoded}
        return {"content": [{"type": "resource", "resource": resource}], "isError": False}
    if offset > len(data):
        raise UsageError(f"The offset is past the end: {path} has {len(data)} bytes.")
    end, note = len(data), ""
    if offset or len(data) > TEXT_LIMIT:
        fits = len(data) - offset <= TEXT_LIMIT - 4
        text, end = window(data, offset, TEXT_LIMIT if fits else max(1000, TEXT_LIMIT - 500 - len(path.encode())))
    structured: Json = {
        "name": held.name,
        "path": path,
        "version": held.item.version,
        "mime_type": kind,
        "content": text,
    }
    if end < len(data):
        note = read_on(held, path, end, len(data))
        structured |= {"next_offset": end, "note": note}
    if path == DOCUMENT and not offset:
        call.loaded(held)
    if not version:
        call.library.publisher.hand_out(held)
    return text_result(f"{text}\n\n{note}" if note else text) | {"structuredContent": structured}


def _read(call: Call, held: Held, typed: str) -> tuple[str, File | None, bytes]:
    """A file's bytes, or a folder's listing. Paths are looked up in the snapshot's records, never on a disk."""
    skill = held.skill()
    files = {file.path: file for file in skill.files + skill.linked}
    typed = typed.removeprefix(uris.uri(held.name) + "/")
    if call.ticket.local and os.path.isabs(typed):  # As an activation has filled it in.
        top, inner = directories.place(held, skill)
        if PurePath(typed).is_relative_to(top):
            typed = os.path.relpath(typed, os.path.join(top, inner)).replace(os.sep, "/")
    if typed not in files:  # Text that was read, and not activated, still has its variables.
        typed = fill_folders(typed, ".", posixpath.basename(held.item.path), skill.plugin_root)
    for spelling in (typed, unquote(typed.strip().partition("#")[0])):  # As it is, or as a Markdown link has it.
        path = _from_own_folder(held, spelling)
        if file := files.get(path):
            return path, file, held.read(file)
        if near := call.view.file_near(held, path):
            return path, near[1], near[0].read(near[1])
    if below := [known for known in files if path == "." or known.startswith(path + "/")]:
        return path, None, "".join(f"{known}\n" for known in below).encode()
    # Where its author's disk ignores letter case, a skill may say FORMS.md for forms.md.
    if len(alike := [file for file in files.values() if file.path.lower() == path.lower()]) == 1:
        return alike[0].path, alike[0], held.read(alike[0])
    if near := call.view.file_near(held, f"{path}/{DOCUMENT}"):  # A link to a skill often names just its folder.
        return f"{path}/{DOCUMENT}", near[1], near[0].read(near[1])
    hint = suggestion(path[:200], list(files)[:500]) or ' The path "." lists its files.'
    raise UsageError(f"The skill {held.name} has no file {typed[:200]!r}.{hint}")


def _from_own_folder(held: Held, path: str) -> str:
    """The shortest way to a path, which may have gone up and come back."""
    position = posixpath.normpath(posixpath.join(held.item.path, path))
    if position.startswith(("/", "../")) or position == "..":
        return "/"
    return posixpath.relpath("/" + position, "/" + held.item.path)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


TOOLS: dict[str, Callable[..., Json]] = {
    "list_skills": _list_skills,
    "activate_skill": _activate_skill,
    "read_resource": _read_resource,
}
