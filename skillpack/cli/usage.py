"""What `--help` prints."""

import textwrap
from collections.abc import Iterable

from skillpack.cli.options import COMMANDS, Option, options_of

_WIDTH = 79
_FLAG_COLUMN = 26
_WORDS = {
    "SOURCE": "A SOURCE is LOCATION[#REF[:PATH]]: a git URL, an archive or a folder.",
    "INPUT": "An INPUT is a Markdown file, a folder of them, a git URL or an archive.",
    "REVISION": "NAME is a source in the config file, and REVISION a commit id.",
}


def describe(name: str) -> str:
    command = COMMANDS[name]
    summary = f"{command.help[0].upper()}{command.help[1:]}."
    notes = [note for word, note in _WORDS.items() if word in command.usage]
    sections = [f"usage: skillpack {name} {command.usage} [flags]", "\n".join([summary, *notes])]
    if name == "serve":
        sections.append("\n".join(["commands:", *(f"  {key:<10} {one.help}" for key, one in COMMANDS.items())]))
    common = [option for option in options_of(name).values() if option not in command.options]
    sections += [_flags(f"flags of {name}:", command.options), _flags("flags of every command:", common)]
    sections.append(
        "Each flag can be set as a variable: --cache-dir is SKILLPACK_CACHE_DIR.\n"
        "`skillpack COMMAND --help` shows a command's flags, and --version the release.\n"
    )
    return "\n\n".join(sections)


def _flags(title: str, options: Iterable[Option]) -> str:
    lines, margin = [title], " " * _FLAG_COLUMN
    for option in options:
        flag = f"  --{option.name} {option.metavar}".rstrip()
        text = textwrap.fill(option.help, _WIDTH, initial_indent=margin, subsequent_indent=margin)
        lines.append(flag + text[len(flag) :] if len(flag) < _FLAG_COLUMN - 1 else f"{flag}\n{text}")
    return "\n".join(lines)
