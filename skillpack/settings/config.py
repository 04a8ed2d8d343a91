"""The config file."""

import os
import re
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from skillpack.errors import UsageError
from skillpack.formats import patterns
from skillpack.formats.reading import Reading
from skillpack.settings import schema, values
from skillpack.settings.files import read_text
from skillpack.settings.model import Auth, Oidc, Retention, Scripts, Source, Token
from skillpack.settings.schema import Fields, Many, Named, Section
from sources import location
from sources.access import Access
from sources.errors import SourceError
from sources.limits import Limits

_name = values.matching(r"[A-Za-z0-9][\w.-]{0,63}", "up to 64 letters, digits, '.', '-' and '_'")
_variable = values.matching(r"[A-Za-z_]\w*", "the name of an environment variable, without '$', and not its value")
_web_address = values.matching(r"https?://\S+", "an http(s) address")
_groups = Many(str.strip, may_be_empty=False)
_scopes = Many(values.matching(r"[ !#-\[\]-~]+", "OAuth scopes, in ASCII with no double quote or backslash"))
_upstream_address = values.matching(r"(https?://|\$\{)\S+", "an http(s) address")
# What MCP clients call the same things, and the keys that mean something only to them.
_SYNONYMS = {
    **dict.fromkeys(("transport", "transportType"), "type"),
    **dict.fromkeys(("httpUrl", "serverUrl"), "url"),
    "includeTools": "include",
    "excludeTools": "exclude",
    "disabledTools": "exclude",
}
_CLIENT_KEYS = ("autoApprove", "alwaysAllow", "trust")


def _transport(text: str) -> str:
    return values.one_of("stdio", "http", "sse")(re.sub(r"(?i)streamable[-_]?", "", text))


_UPSTREAM_KEYS: dict[str, schema.Shape] = {
    "type": _transport,
    "command": str.strip,
    "args": Many(str),
    "env": Named(str),
    "cwd": str.strip,
    "url": _upstream_address,
    "headers": Named(str.strip),
    "description": str.strip,
    "timeout": values.deadline,
    "disabled": values.switch,
    "include": Many(str.strip, may_be_empty=False),
    "exclude": Many(str.strip),
    "groups": _groups,
}
_UPSTREAM = Fields(
    _UPSTREAM_KEYS
    | {theirs: _UPSTREAM_KEYS[ours] for theirs, ours in _SYNONYMS.items()}
    | dict.fromkeys(_CLIENT_KEYS, Many(str))
)


class _Servers(dict[str, schema.Shape]):
    """Upstreams by any name, beside the keys given: people paste a client's whole file, wrapper and all."""

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> schema.Shape:
        return _UPSTREAM


def _run_scripts(text: str) -> str | bool:
    try:
        return "unsandboxed" if text.strip().lower() == "unsandboxed" else values.switch(text)
    except ValueError:
        raise ValueError("true, false or unsandboxed") from None


def _shape(file: Callable[[str], str]) -> Fields:
    scripts: dict[str, schema.Shape] = {
        "network": values.switch,
        "env": Many(_variable),
        "python": lambda text: file(text) if os.path.dirname(text) else text.strip(),
        "timeout": values.deadline,
        "memory": values.size,
    }
    source: dict[str, schema.Shape] = {
        "name": _name,
        "url": str,
        "ref": str.strip,
        "path": str.strip,
        "token_env": _variable,
        "token_file": file,
        "username": str.strip,
        "ca_file": file,
        "proxy": _web_address,
        "include": Many(patterns.checked, may_be_empty=False),
        "exclude": Many(patterns.checked),
        "link_roots": Many(lambda text: text.strip().removeprefix("./").strip("/").removesuffix(".")),
        "allowed_signers": file,
        "gate": values.one_of("strict", "off"),
        "groups": _groups,
        "optional": values.switch,
        "max_stale": values.duration,
        "poll": values.duration,
        "run_scripts": _run_scripts,
        "scripts": Fields(scripts),
    }
    token: dict[str, schema.Shape] = {"name": _name, "token_env": _variable, "groups": Many(str.strip)}
    oidc: dict[str, schema.Shape] = {
        "issuer": _web_address,
        "audience": str.strip,
        "resource": _web_address,
        "scopes": _scopes,
        "required_scopes": _scopes,
        "groups_claim": str.strip,
        "admin_groups": _groups,
    }
    auth: dict[str, schema.Shape] = {
        "tokens": Many(Fields(token | {"admin": values.switch}, required=("name", "token_env"))),
        "oidc": Fields(oidc, required=("issuer", "audience")),
    }
    limits = {
        name: values.count if name.endswith(("count", "depth", "expansion")) else values.size for name in Limits._fields
    }
    return Fields(
        {
            "sources": Many(Fields(source, required=("url",), shorthand="url")),
            "poll": values.duration,
            "timeout": values.deadline,
            "mode": values.mode,
            "cache_dir": file,
            "catalog_budget": values.size,
            "directories": values.switch,
            "limits": Fields(limits),
            "history": Fields({"keep": values.count, "max_age": values.duration}),
            "auth": Fields(auth),
            "skill_tools": values.skill_tools,
            "upstreams": Fields(_Servers(mcpServers=Named(_UPSTREAM))),
            "mcpServers": Named(_UPSTREAM),
        }
    )


class Config(NamedTuple):
    sources: list[Source]
    """Those without a name of their own have an empty one."""
    options: dict[str, Any]
    files: list[str]


def read_config(path: str) -> Config:
    folder = os.path.dirname(path)

    def file(text: str) -> str:
        return os.path.abspath(os.path.join(folder, os.path.expanduser(text.strip())))

    options = schema.load(path, read_text(path, "config file"), _shape(file))
    if not options:
        raise UsageError(f"{path} is empty. List your sources in it, under `sources:`.")
    entries = options.pop("sources", ())
    _check_names_differ(entries, "source")
    for key, kind in (("limits", Limits), ("history", Retention)):
        if key in options:
            options[key] = kind(**options[key])
    if "auth" in options:
        options["auth"] = _auth(options["auth"])
    own = options.get("upstreams", {})
    options["upstreams"] = _upstreams([options.pop("mcpServers", {}), own.pop("mcpServers", {}), own], folder)
    signers = [entry["allowed_signers"] for entry in entries if "allowed_signers" in entry]
    return Config([_source(entry, folder) for entry in entries], options, [path, *signers])


def _check_names_differ(entries: tuple[Section, ...], kind: str) -> None:
    seen = set()
    for entry in entries:
        if "name" in entry:
            if entry["name"].lower() in seen:
                raise UsageError(f"{entry.where}: a second {kind} is named {entry['name']!r}. Rename one.")
            seen.add(entry["name"].lower())


def _auth(section: Section) -> Auth:
    _check_names_differ(section.get("tokens", ()), "token")
    tokens = tuple(Token(**token) for token in section.get("tokens", ()))
    auth = Auth(tokens, _oidc(section["oidc"]) if "oidc" in section else None)
    if not auth.enabled:
        raise UsageError(f"{section.where}: auth has neither tokens nor oidc. Add one, or remove the key.")
    return auth


def _oidc(section: Section) -> Oidc:
    """Each list of scopes stands in for the other. People write them with spaces too, as OAuth does."""
    asked = " ".join(section.get("scopes", section.get("required_scopes", ()))).split()
    required = " ".join(section.get("required_scopes", asked)).split()
    if "offline_access" in asked + required:
        raise UsageError(f"{section.where}: offline_access is for a client to ask for. Remove it from the scopes.")
    return Oidc(**section)._replace(scopes=tuple(asked), required_scopes=tuple(required))


def _source(entry: Section, folder: str) -> Source:
    def pick(fields: tuple[str, ...]) -> dict[str, Any]:
        return {key: entry[key] for key in fields if key in entry}

    try:
        place = location.parse(entry["url"], base=folder, **pick(("ref", "path")))
    except SourceError as error:
        raise UsageError(f"{entry.where}: {error}") from None
    if "token_env" in entry and "token_file" in entry:
        raise UsageError(f"{entry.where}: this source has both token_env and token_file. Keep one.")
    if "allowed_signers" in entry and place.kind != "git":
        raise UsageError(f"{entry.where}: only git sources are signed. Remove allowed_signers.")
    runs = entry.get("run_scripts", False)
    return Source(
        entry.get("name", ""),
        place,
        Access(**pick(Access._fields)),
        Reading(**pick(("include", "exclude", "link_roots"))),
        gate=entry.get("gate") == "strict",
        allowed_signers=read_text(entry["allowed_signers"], "allowed_signers") if "allowed_signers" in entry else None,
        scripts=Scripts(runs != "unsandboxed", **entry.get("scripts", {})) if runs else None,
        **pick(("groups", "optional", "max_stale", "poll")),
    )


def _upstreams(sections: list[dict[str, Section]], folder: str) -> dict[str, dict[str, Any]]:
    """`${VAR}` stays as it is until an upstream starts, so settings hold no secret and other commands need none."""
    upstreams: dict[str, dict[str, Any]] = {}
    for name, entry in (pair for section in sections for pair in section.items()):
        if not name or name in upstreams:
            raise UsageError(f"{entry.where}: each upstream needs a name of its own. Rename this one.")
        upstream = {_SYNONYMS.get(key, key): value for key, value in entry.items() if key not in _CLIENT_KEYS}
        if len(upstream) < len(entry.keys() - _CLIENT_KEYS):
            raise UsageError(f"{entry.where}: the upstream {name} has one setting under two names. Keep one.")
        if bool(upstream.get("command")) == ("url" in upstream):
            raise UsageError(f"{entry.where}: the upstream {name} needs either a command or a url. Give it one.")
        kind = upstream.setdefault("type", "http" if "url" in upstream else "stdio")
        if (kind == "stdio") == ("url" in upstream):
            wanted = "command" if kind == "stdio" else "url"
            raise UsageError(f"{entry.where}: the upstream {name} has type {kind}, which needs a {wanted}. Correct it.")
        upstreams[name] = upstream | {"base": folder}
    return {name: upstream for name, upstream in upstreams.items() if not upstream.get("disabled")}


def lazy_mcp() -> dict[str, dict[str, Any]]:
    """The upstream that the LAZY_MCP_ variables name. Its empty name puts its hierarchy at the root."""
    command = os.environ.get("LAZY_MCP_COMMAND", "").strip()
    try:
        if not values.switch(os.environ.get("LAZY_MCP_ENABLED", "").strip() or "true"):
            return {}
    except ValueError as error:
        raise UsageError(f"LAZY_MCP_ENABLED must be {error}.") from None
    try:
        program, *arguments = [command] if os.path.isfile(command) else shlex.split(command)
    except ValueError:
        raise UsageError("LAZY_MCP_COMMAND is empty or has an open quote. Set it to lazy-mcp's command.") from None
    return {"": {"type": "stdio", "command": program, "args": tuple(arguments), "base": os.getcwd()}}
