"""Put flags, variables, the config file and the lock file together, in that order of precedence."""

import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import skillpack
from skillpack.errors import UsageError
from skillpack.formats.reading import Reading
from skillpack.formats.slugs import slug, unused
from skillpack.hashing import fingerprint
from skillpack.settings import lock
from skillpack.settings.model import Auth, Scripts, Settings, Source, Token
from sources import location
from sources.access import Access
from sources.errors import SourceError

API_KEY = "SKILLPACK_API_KEY"
SOURCE_TOKEN = "SKILLPACK_SOURCE_TOKEN"
_KINDS = ("skills", "commands")
_OPTIONS = ("cache_dir", "poll", "timeout", "offline", "mode", "catalog_budget", "directories", "skill_tools")


def load_settings(flags: Mapping[str, Any]) -> Settings:
    """`flags` holds what was given on the command line or by a variable, under its name with underscores."""
    config_path = _config_path(flags)
    configured: list[Source] = []
    options: dict[str, Any] = {}
    files: list[str] = []
    if config_path:
        from skillpack.settings.config import read_config

        configured, options, files = read_config(config_path)
    options |= {name: flags[name] for name in _OPTIONS if name in flags}
    if not (cache_dir := options.get("cache_dir") or _user_folder("cache")):
        raise UsageError("there is no home folder to keep the cache in. Set HOME, or pass --cache-dir.")
    options["cache_dir"] = os.path.abspath(os.path.expanduser(cache_dir))
    if API_KEY in os.environ:
        auth: Auth = options.get("auth", Auth())
        options["auth"] = auth._replace(tokens=(*auth.tokens, Token("api-key", API_KEY)))
    if os.environ.get("LAZY_MCP_ENABLED") or os.environ.get("LAZY_MCP_COMMAND"):
        from skillpack.settings.config import lazy_mcp

        options["upstreams"] = {**options.get("upstreams", {}), **lazy_mcp()}

    given = _from_command_line(flags, fall_back=not configured)
    lock_path = os.path.join(os.path.dirname(config_path), lock.NAME) if config_path and not given else ""
    own = _named(given or configured, strict=options.get("mode") == "strict")
    if lock_path:
        own, files = lock.apply_lock(own, lock_path), [*files, lock_path]
    embedded = _embedded(own, flags)
    identity = [(source.origin, source.reading.only) for source in own] if given else config_path
    merged = [flags.get(f"merge_{kind}", False) for kind in _KINDS]
    key = fingerprint(identity, merged, flags.get("mode") == "strict")[:16]
    return Settings(
        key, sources=(*embedded, *own), config_path=config_path, lock_path=lock_path, files=tuple(files), **options
    )


def _user_folder(kind: str) -> str:
    import platformdirs

    folders = platformdirs.PlatformDirs("skillpack", appauthor=False)
    try:
        return str(folders.user_cache_dir if kind == "cache" else folders.user_config_dir)
    except RuntimeError:  # A service's user may have no home.
        return ""


def _config_path(flags: Mapping[str, Any]) -> str:
    if flags.get("config"):
        return os.path.abspath(os.path.expanduser(str(flags["config"])))
    default = os.path.join(_user_folder("config"), "config.yaml")
    return default if os.path.isabs(default) and os.path.exists(default) else ""


def _from_command_line(flags: Mapping[str, Any], *, fall_back: bool) -> list[Source]:
    texts: Sequence[str] = flags.get("sources", ())
    for text in texts:
        if text.lower().endswith((".yaml", ".yml")) and os.path.isfile(os.path.expanduser(text)):
            raise UsageError(f"{text} is a file, not a source. To read it as the config file, put --config before it.")
    folders = {kind: flags[f"{kind}_dir"] for kind in _KINDS if flags.get(f"{kind}_dir")}
    if fall_back and not texts and os.environ.get("SKILLS_DIR"):
        folders.setdefault("skills", os.environ["SKILLS_DIR"])
    try:
        sources = [Source("", location.parse(text)) for text in texts]
    except SourceError as error:
        raise UsageError(str(error)) from None
    for kind in _KINDS:
        if kind in folders:
            place = location.Location("folder", os.path.abspath(os.path.expanduser(folders[kind])))
            sources.append(Source("", place, reading=Reading(only=kind)))
    if os.environ.get(SOURCE_TOKEN, "").strip():
        sources = _with_shared_token(sources)
    return [source._replace(scripts=Scripts()) for source in sources] if flags.get("run_scripts") else sources


def _with_shared_token(sources: list[Source]) -> list[Source]:
    web = [urlsplit(source.location.url) for source in sources if source.location.is_http]
    if len({(url.scheme, url.netloc.lower()) for url in web}) > 1:
        raise UsageError(
            f"{SOURCE_TOKEN} is set, but the sources are on several hosts, and a token goes to one host only. "
            "Unset it, or give each source its own token_env in a config file."
        )
    return [
        source._replace(access=Access(token_env=SOURCE_TOKEN))
        if source.location.is_http and not urlsplit(source.location.address).password
        else source
        for source in sources
    ]


def _named(sources: list[Source], *, strict: bool) -> list[Source]:
    taken = {source.name.lower() for source in sources} | {f"embedded-{kind}" for kind in _KINDS}
    named = []
    for source in sources:
        name = source.name or unused(slug(source.location.name) or "source", taken.__contains__)
        taken.add(name.lower())
        reading = source.reading._replace(strict=strict, root_name=source.location.name)
        named.append(source._replace(name=name, reading=reading))
    return named


def _embedded(own: list[Source], flags: Mapping[str, Any]) -> list[Source]:
    package = os.path.dirname(skillpack.__file__)
    installed = os.path.join(package, "embedded")
    home = installed if os.path.isdir(installed) else os.path.dirname(package)  # The second in a checkout.
    return [
        Source(
            f"embedded-{kind}",
            location.Location("folder", os.path.join(home, kind)),
            reading=Reading(kind),
            embedded=True,
        )
        for kind in _KINDS
        if flags.get(f"merge_{kind}") or not any(source.reading.only in ("", kind) for source in own)
    ]
