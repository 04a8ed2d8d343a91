"""One upstream's tools, by dotted path. A lazy-mcp has a hierarchy of its own; any other is one flat category."""

import json
from fnmatch import fnmatchcase
from typing import Any

from skillpack.errors import UsageError
from skillpack.formats.descriptions import shorten
from skillpack.server.text import TEXT_LIMIT
from skillpack.server.tools import Json, text_result
from skillpack.toolkit.kinds import as_json
from skillpack.toolkit.upstream import Upstream

_BROWSE, _EXECUTE = "get_tools_in_category", "execute_tool"
_MOST_WITH_SCHEMAS = 8000
_SHOWN = ("description", "inputSchema", "outputSchema", "annotations")


def absent(path: str) -> UsageError:
    """Alike for what is hidden and what is not there."""
    return UsageError(f'There is nothing at {path[:200]!r}. lazy_mcp_get_tools_in_category browses from the path "".')


def encoded(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def listing_in(result: Json) -> Json | None:
    """What a lazy-mcp's reply to browsing holds, unless it is an error."""
    texts = (block.get("text", "") for block in result.get("content", ()))
    listing = as_json(next(texts, ""))
    return listing if isinstance(listing, dict) and not result.get("isError") else None


async def browse(upstream: Upstream, path: str) -> Json:
    tools = await upstream.tools()
    if _is_lazy(tools):
        return await _browse_lazy(upstream, path)
    here = joined(upstream.name, path)
    found = {
        name: {"tool_path": joined(upstream.name, name)} | {key: tool[key] for key in _SHOWN if key in tool}
        for name, tool in tools.items()
        if _offers(upstream, name) and (path in ("", name) or (path.endswith("*") and name.startswith(path[:-1])))
    }
    if path and not found:
        raise absent(here)
    whole = encoded({"path": here, "tools": found})
    return text_result(whole if len(found) == 1 or len(whole) <= _MOST_WITH_SCHEMAS else _brief(upstream, here, found))


def _brief(upstream: Upstream, here: str, found: dict[str, Json]) -> str:
    """Short descriptions, else names, else as many names as fit."""
    note = (
        f"Browse {joined(upstream.name, 'TOOL')} for a tool's schema, or {joined(upstream.name, 'PREFIX*')} for some."
    )
    listing: Json = {"path": here, "total": len(found), "note": note}
    for length in (120, 50):
        tools = {name: shorten(" ".join((one.get("description") or "").split()), length) for name, one in found.items()}
        if len((text := encoded(listing | {"tools": tools})).encode()) <= TEXT_LIMIT:
            return text
    names = list(found)
    while len((text := encoded(listing | {"tools": dict.fromkeys(names, "")})).encode()) > TEXT_LIMIT:
        del names[len(names) * 9 // 10 :]
    return text


async def execute(upstream: Upstream, path: str, arguments: Json) -> Json:
    tools = await upstream.tools()
    if not _is_lazy(tools):
        if path in tools and _offers(upstream, path):
            return await upstream.call(path, arguments)
    elif not _is_filtered(upstream) or await _is_listed(upstream, path):
        return await upstream.call(_EXECUTE, {"tool_path": path, "arguments": arguments})
    raise absent(joined(upstream.name, path))


def _is_lazy(tools: dict[str, Json]) -> bool:
    return tools.keys() == {_BROWSE, _EXECUTE}


def _is_filtered(upstream: Upstream) -> bool:
    return bool(upstream.spec.get("include") or upstream.spec.get("exclude"))


async def _is_listed(upstream: Upstream, path: str) -> bool:
    """A lazy-mcp may know a tool by several paths, so a filter holds only if no unlisted one is passed on."""
    category = path.rpartition(".")[0]
    listing = _own(upstream, category, listing_in(await upstream.call(_BROWSE, {"path": category})) or {})
    paths = (_path_of(category, name, entry) for name, entry in entries(listing, "tools").items())
    return path in paths


async def _browse_lazy(upstream: Upstream, path: str) -> Json:
    hidden = _excludes(upstream, path) and bool(path)
    result = {} if hidden else await upstream.call(_BROWSE, {"path": path})
    if (listing := listing_in(result)) is None:
        if _is_filtered(upstream):
            raise absent(joined(upstream.name, path))
        return result
    if not upstream.name and not _is_filtered(upstream):
        return result
    listing = _own(upstream, path, listing) | {"path": joined(upstream.name, path)}
    for name, entry in entries(listing, "tools").items():
        if isinstance(entry, dict):
            entry["tool_path"] = joined(upstream.name, _path_of(path, name, entry))
    return text_result(encoded(listing))


def _own(upstream: Upstream, path: str, listing: Json) -> Json:
    """A lazy-mcp's listing, less what the settings leave out."""
    tools = entries(listing, "tools")
    kept = {"tools": {name: one for name, one in tools.items() if _offers(upstream, _path_of(path, name, one))}}
    left_out = tools.keys() - kept["tools"].keys()
    for key in ("children", "categories"):
        kept[key] = {
            name: one
            for name, one in entries(listing, key).items()
            if name not in left_out and not _excludes(upstream, joined(path, name))
        }
    return {key: kept.get(key, value) for key, value in listing.items()}


def entries(listing: Json, key: str) -> Json:
    return found if isinstance(found := listing.get(key), dict) else {}


def _path_of(category: str, name: str, entry: Any) -> str:
    given = entry.get("tool_path") if isinstance(entry, dict) else None
    return given if isinstance(given, str) else joined(category, name)


def _offers(upstream: Upstream, path: str) -> bool:
    return _matches(upstream.spec.get("include", ("*",)), path) and not _excludes(upstream, path)


def _excludes(upstream: Upstream, path: str) -> bool:
    """A pattern that was copied from browsing starts with the upstream's name."""
    patterns = upstream.spec.get("exclude", ())
    return _matches((*patterns, *(one.removeprefix(f"{upstream.name}.") for one in patterns)), path)


def _matches(patterns: tuple[str, ...], path: str) -> bool:
    """By a tool's name, its path, or a category that it lies in."""
    parts = path.split(".")
    spellings = [parts[-1], *(".".join(parts[: end + 1]) for end in range(len(parts)))]
    return any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns)


def joined(*parts: str) -> str:
    return ".".join(filter(None, parts))
