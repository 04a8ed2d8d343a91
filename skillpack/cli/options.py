"""Every command and flag. Each flag can also come from its SKILLPACK_ variable."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from skillpack import __version__
from skillpack.errors import UsageError, suggestion
from skillpack.settings import values

Flags = dict[str, Any]


class Option(NamedTuple):
    name: str
    help: str
    convert: Callable[[str], Any] = values.switch
    metavar: str = ""
    """Empty for a switch."""
    repeats: bool = False


class Command(NamedTuple):
    handler: str
    help: str
    usage: str = "[SOURCE...]"
    options: Sequence[Option] = ()


def _log_level(text: str) -> str:
    return values.one_of("debug", "info", "warn", "error")(text.lower().replace("warning", "warn"))


def _document_mode(text: str) -> str:
    return values.one_of("tolerant", "strict", "semantic")(text)


_COMMON = (
    Option("config", "the config file (default: config.yaml in your config folder, if it exists)", values.path, "FILE"),
    Option("cache-dir", "where snapshots are kept (default: your cache folder)", values.path, "DIR"),
    Option("skills-dir", "a folder that yields only skills", str, "DIR"),
    Option("commands-dir", "a folder that yields only commands", str, "DIR"),
    Option("merge-skills", "lay the sources over the embedded skills"),
    Option("merge-commands", "lay the sources over the embedded commands"),
    Option("mode", "strict skips whatever breaks the specification", values.mode, "tolerant|strict"),
    Option("poll", "how often to look for changes; 0 syncs at start only (default: 60s)", values.duration, "TIME"),
    Option("timeout", "deadline for one source's sync (default: 120s)", values.deadline, "TIME"),
    Option("offline", "use the cache alone"),
    Option("log-level", "default: $LOG_LEVEL, else info", _log_level, "debug|info|warn|error"),
    Option("log-format", "json also logs each load of a skill", values.one_of("text", "json"), "text|json"),
)
_JSON = Option("json", "print JSON")
_TRANSPORT = Option("transport", "how clients connect (default: http)", values.one_of("http", "stdio"), "http|stdio")
_ADDRESS = Option("addr", "where to listen; :8080 is every interface (default: 127.0.0.1:8080)", values.address, "ADDR")
_OUT = Option("out", "the folder to write", values.path, "DIR")
_WATCH = Option("watch", "keep following the sources")
_SERVE = (
    _TRANSPORT,
    _ADDRESS,
    Option("allow-host", "a proxy's host name; may be repeated", values.host, "HOST", repeats=True),
    Option("public", "let anyone who can reach the server read its sources"),
    Option("stateless", "for replicas: keep no sessions"),
    Option("catalog-budget", "bytes of instructions (default: 4000)", values.size, "BYTES"),
    Option("no-directories", "never put a skill's scripts on disk for a stdio client"),
    Option("max-request-size", "the largest HTTP request (default: 1MB)", values.size, "BYTES"),
    Option("max-sessions", "open HTTP sessions (default: 10000)", values.count, "N"),
    Option("max-streams", "open notification streams (default: 10000)", values.count, "N"),
    Option("no-reply-cache", "have the SDK answer every request"),
    Option("skill-tools", "offer skills as tools of their own", values.skill_tools, "executable|all"),
    Option("run-scripts", "let agents run the command line's sources' scripts, in a sandbox"),
)
_DOCUMENTS = (
    Option("mode", "how to treat gaps", _document_mode, "tolerant|strict|semantic"),
    Option("format", "the only format", values.one_of("json"), "json"),
    _JSON,
)
_BUILD_TRANSPORT = Option(
    "transport",
    "what the built server speaks (default: both)",
    values.one_of("stdio", "http", "both"),
    "stdio|http|both",
)
_ANNOTATIONS = Option(
    "format", "github prints annotations", values.one_of("text", "json", "github"), "text|json|github"
)
COMMANDS = {
    "serve": Command("serve:serve", "serve the sources over MCP (the default)", options=_SERVE),
    "sync": Command("state:sync", "sync once", options=[_JSON]),
    "status": Command("state:status", "report on the sources, without fetching", options=[_JSON]),
    "list": Command("browse:list_all", "list the skills and commands", options=[_JSON]),
    "search": Command(
        "browse:search",
        "search the skills",
        "QUERY [SOURCE...]",
        [_JSON, Option("limit", "how many results (default: 10)", values.count, "N")],
    ),
    "show": Command("browse:show", "print a skill or a command", "NAME [SOURCE...]", [_JSON]),
    "doctor": Command("doctor:doctor", "check the skills, with a fix for each fault", options=[_JSON, _ANNOTATIONS]),
    "history": Command("versions:history", "list the kept snapshots", options=[_JSON]),
    "diff": Command(
        "versions:diff", "compare two snapshots", "[OLD [NEW]] [SOURCE...]", [_JSON, Option("patch", "show the text")]
    ),
    "pin": Command("versions:pin", "hold sources at a revision", "[NAME [REVISION]]", [_JSON]),
    "unpin": Command("versions:unpin", "follow sources again", "[NAME]", [_JSON]),
    "rollback": Command("versions:rollback", "pin the revision that was served before", "NAME", [_JSON]),
    "export": Command("export:export", "write the skills as plain folders", options=[_JSON, _OUT, _WATCH]),
    "connect": Command(
        "connect:connect",
        "print a client's settings for this server",
        "CLIENT [SOURCE...]",
        [_JSON, Option("url", "the address of a running server's /mcp", values.web_address, "URL"), *_SERVE],
    ),
    "parse": Command("toolkit:parse", "print what skills declare", "INPUT", _DOCUMENTS),
    "inspect": Command("toolkit:inspect", "print skills as tool schemas", "INPUT", _DOCUMENTS),
    "build": Command(
        "toolkit:build",
        "write an MCP server with a tool for each skill",
        "INPUT",
        [*_DOCUMENTS, _BUILD_TRANSPORT, _OUT, _WATCH],
    ),
}


def options_of(command: str) -> dict[str, Option]:
    return {option.name: option for option in (*_COMMON, *COMMANDS[command].options)}


def parse(arguments: Sequence[str]) -> tuple[str, list[str], Flags]:
    """The command, its positional arguments, and the flags that were given."""
    name, rest = _split_command(list(arguments))
    options = options_of(name)
    parser = _Parser(name, options)
    parsed, unknown = parser.parse_known_args([_as_long_flag(word, options) for word in rest])
    words = []
    for position, word in enumerate(unknown):
        if word == "--":
            words += unknown[position + 1 :]
            break
        if word.startswith("-") and " " not in word:
            parser.error(_unknown_flag(word.partition("=")[0], name))
        words.append(word)
    flags: Flags = {}
    for option in options.values():
        key = option.name.replace("-", "_")
        texts, origin = getattr(parsed, key), f"--{option.name}"
        if not texts and (text := os.environ.get(origin := f"SKILLPACK_{key.upper()}", "").strip()):
            texts = text.replace(",", " ").split() if option.repeats else [text]
        try:
            if texts:
                flags[key] = tuple(map(option.convert, texts)) if option.repeats else option.convert(texts[-1])
        except ValueError as error:
            raise UsageError(f"{origin} must be {error}.") from None
    return name, words, flags


def _unknown_flag(flag: str, command: str) -> str:
    if owners := [name for name in COMMANDS if flag.lstrip("-") in options_of(name)]:
        return f"{command} has no {flag}, which is for {', '.join(owners)}"
    return f"unknown flag {flag}.{suggestion(flag, [f'--{known}' for known in options_of(command)])}"


def _split_command(arguments: list[str]) -> tuple[str, list[str]]:
    """The command is the first word that is neither a flag nor a flag's value."""
    takes_value = {option.name for name in COMMANDS for option in options_of(name).values() if option.metavar}
    for position, word in enumerate(arguments):
        before = arguments[position - 1] if position else ""
        if word.startswith("-") or (before.startswith("-") and before.lstrip("-") in takes_value):
            continue
        if word in COMMANDS:
            return word, arguments[:position] + arguments[position + 1 :]
        if word in ("help", "version") and not os.path.exists(word):
            return _split_command([*arguments[position + 1 :], f"--{word}"])
        if word.isalpha() and not os.path.exists(word) and (hint := suggestion(word, COMMANDS)):
            raise UsageError(f"{word!r} is neither a command nor a folder.{hint}")
        break
    return "serve", arguments


def _as_long_flag(word: str, options: dict[str, Option]) -> str:
    """Takes Go's spellings too: `-transport stdio` and `--merge-skills=false`."""
    name, equals, _ = word.lstrip("-").partition("=")
    if not word.startswith("-") or name not in options:
        return word
    return f"--{word.lstrip('-')}" + ("" if equals or options[name].metavar else "=true")


class _Parser(argparse.ArgumentParser):
    def __init__(self, name: str, options: dict[str, Option]) -> None:
        super().__init__(f"skillpack {name}", allow_abbrev=False, formatter_class=_Formatter)
        self._name = name
        self.add_argument("--version", action="version", version=f"skillpack {__version__}")
        for option in options.values():
            self.add_argument(f"--{option.name}", action="append")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`.")

    def format_help(self) -> str:
        from skillpack.cli.usage import describe

        return describe(self._name)


class _Formatter(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=100)  # Asking the terminal would cost an import at every start.
