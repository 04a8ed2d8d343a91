"""`connect`: a client's settings, ready to paste."""

import os
import sys
import tomllib
from urllib.parse import urlsplit

from skillpack.cli import output
from skillpack.cli.options import Flags, options_of
from skillpack.cli.wiring import first, settings_for, sources_from_variable
from skillpack.errors import UsageError, suggestion
from skillpack.server import clients
from skillpack.settings.load import SOURCE_TOKEN
from skillpack.settings.model import Settings
from sources import location
from sources.credentials import FORGE_VARIABLES

_ALIASES = {"claude": "claude-code", "gemini": "gemini-cli", "vs-code": "vscode"}
_PATH_FLAGS = ("config", "cache_dir", "skills_dir", "commands_dir")
_NOT_FOR_STDIO = ("transport", "json", "url", "addr", "allow_host", "public", "stateless")
_NETWORK_VARIABLES = (
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND", SOURCE_TOKEN),
)


def connect(words: list[str], flags: Flags) -> int:
    typed, sources = first(words, "connect", "CLIENT")
    name = typed.lower().replace(" ", "-").replace("_", "-")
    name = _ALIASES.get(name, name)
    if name not in clients.CLIENTS:
        known = ", ".join(clients.CLIENTS)
        raise UsageError(f"unknown client {typed!r}.{suggestion(name, clients.CLIENTS)} The clients: {known}.")
    settings = settings_for(sources, flags)
    if flags.get("transport", "http" if "url" in flags or "addr" in flags else "stdio") == "http":
        host, port = flags.get("addr", ("", 8080))
        host = "127.0.0.1" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = location.public(flags.get("url") or f"http://{host}:{port}/mcp")
        url += "" if urlsplit(url).path.strip("/") else "mcp" if url.endswith("/") else "/mcp"
        text = clients.http_settings(name, url, with_token=bool(settings.auth.tokens), program=_program())
    else:
        arguments, hidden = _sources(sources or sources_from_variable())
        command = [*_program(), "--transport", "stdio", *_flags(flags, settings), *arguments]
        text = clients.stdio_settings(name, command, list(dict.fromkeys(hidden + _variables(settings))))
    if flags.get("json") and clients.CLIENTS[name].file.endswith(".toml"):
        output.say_json(tomllib.loads(text))
    else:
        output.say(text)
    print(f"Add this to {clients.CLIENTS[name].file}.", file=sys.stderr)
    return 0


def _program() -> list[str]:
    script = os.path.abspath(sys.argv[0])
    return [sys.executable, "-P", "-m", "skillpack"] if script.endswith(".py") else [script]


def _flags(flags: Flags, settings: Settings) -> list[str]:
    arguments = []
    given = flags | ({"config": settings.config_path} if settings.config_path else {})
    for key, value in given.items():
        option = options_of("connect")[key.replace("_", "-")]
        if key not in _NOT_FOR_STDIO and value is not False:
            text = os.path.abspath(os.path.expanduser(value)) if key in _PATH_FLAGS else str(value)
            arguments += [f"--{option.name}", text] if option.metavar else [f"--{option.name}"]
    return arguments


def _sources(texts: list[str]) -> tuple[list[str], list[str]]:
    """The sources as they work from any folder and with no secret in them, and the variables to carry those."""
    arguments, variables = [], []
    for text in texts:
        place = location.parse(text)
        url = urlsplit(place.address) if place.is_http else None
        if url and url.query:
            output.complain("a source's query may hold a secret: put the sources in SKILLPACK_SOURCES")
            return [], ["SKILLPACK_SOURCES"]
        if url and url.username and "/_git/" not in url.path:
            output.complain(f"the credential in a source's URL was left out: put it in {SOURCE_TOKEN}")
            variables.append(SOURCE_TOKEN)
        shown = text.replace(f"{url.netloc.rpartition('@')[0]}@", "", 1) if url else text
        is_local = os.path.isabs(place.address)
        arguments.append(("" if place.kind == "folder" else f"{place.kind}+") + repr(place) if is_local else shown)
    return arguments, variables


def _variables(settings: Settings) -> list[str]:
    """Those that the sources need and that a client would not pass on by itself."""
    remote = [source for source in settings.sources if source.location.is_remote]
    hosts = [urlsplit(source.location.url).hostname or "" for source in remote]
    ambient = [*_NETWORK_VARIABLES, *(name for host in hosts for name in FORGE_VARIABLES.get(host, ()))]
    named = [source.access.token_env for source in remote if source.access.token_env]
    granted = [name for source in settings.sources if source.scripts for name in source.scripts.env]
    return named + granted + [name for name in ambient if remote and os.environ.get(name)]
