"""The config file."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from skillpack.errors import UsageError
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


def _run_scripts(text: str) -> str | bool:
    try:
        return "unsandboxed" if text.strip().lower() == "unsandboxed" else values.switch(text)
    except ValueError:
        raise ValueError("true, false or unsandboxed") from None


def _shape(file: Callable[[str], str]) -> Fields:
    scripts: dict[str, schema.Shape] = {
        "network": values.switch,
        "env": Many(_variable),
        "python": lambda text: file(text) if os.path.dirname(text) else text,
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
        "include": Many(str.strip, may_be_empty=False),
        "exclude": Many(str.strip),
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
    oidc: dict[str, schema.Shape] = {"issuer": _web_address, "audience": str.strip, "groups_claim": str.strip}
    auth: dict[str, schema.Shape] = {
        "tokens": Many(Fields(token | {"admin": values.switch}, required=("name", "token_env"))),
        "oidc": Fields(oidc | {"admin_groups": _groups, "resource": _web_address}, required=("issuer", "audience")),
    }
    upstream: dict[str, schema.Shape] = {
        "type": str.strip,
        "command": str,
        "args": Many(str),
        "env": Named(str),
        "cwd": file,
        "url": _web_address,
        "headers": Named(str),
        "include": Many(str.strip, may_be_empty=False),
        "exclude": Many(str.strip),
        "groups": _groups,
    }
    limits = {name: values.count if name.endswith(("count", "depth")) else values.size for name in Limits._fields}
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
            "upstreams": Named(Fields(upstream)),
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
    auth = Auth(tokens, Oidc(**section["oidc"]) if "oidc" in section else None)
    if not auth.enabled:
        raise UsageError(f"{section.where}: auth has neither tokens nor oidc. Add one, or remove the key.")
    return auth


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
