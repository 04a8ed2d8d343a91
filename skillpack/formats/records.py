"""What reading a tree yields."""

from typing import Any, Literal

from msgspec import Struct, field

DOCUMENT = "SKILL.md"
BUSY = "being-written"
NAMES_FILE = ".skillpack-names.json"
"""At a tree's root, says which skills and commands to serve and as what. A hub's download has one."""

Severity = Literal["error", "warning", "info"]


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Diagnostic(Record):
    code: str
    severity: Severity
    path: str
    message: str
    fix: str = ""
    line: int = 1


class File(Record):
    path: str
    """From the skill's folder. That of a linked file starts with `../`."""
    key: bytes
    sha256: bytes
    size: int
    executable: bool = False


class Skill(Record):
    name: str
    description: str
    version: str
    frontmatter: dict[str, Any]
    body_start: int
    """Where the body begins in SKILL.md, in bytes."""
    files: tuple[File, ...]
    """SKILL.md first, then the rest by path."""
    linked: tuple[File, ...] = ()
    plugin_root: str = "."


class Argument(Record):
    name: str
    description: str = ""
    required: bool = False


class Command(Record):
    name: str
    description: str
    version: str
    arguments: tuple[Argument, ...]
    template: str
    plain: bool
    """A NAME.md, whose one argument fills `$ARGUMENTS`, rather than a COMMAND.md."""
    file: File


class Item(Record):
    """One line of a catalog: enough to name, compare and find a skill or a command."""

    name: str
    path: str
    """A skill's folder or a command's file, from the served part of the source."""
    version: str
    listing: int
    """For a prompt, changes when what the list shows of it does."""
    qualifier: str = ""
    """Tells it from others of its name in its source."""
    displaced: bool = False
    """Whether a preferred copy has the bare name."""
    manual: bool = False
    """A skill that only a person may invoke."""

    @property
    def served_name(self) -> str:
        return f"{self.qualifier}/{self.name}" if self.displaced else self.name


class Names(Struct):
    """The content of NAMES_FILE: served names by path."""

    skills: dict[str, str]
    commands: dict[str, str]
    copies: dict[str, str] = field(default_factory=dict)
    """Skills that are not listed, but whose files their neighbours may read."""
    plugin_roots: dict[str, str] = field(default_factory=dict)
    """Each skill's way up to its plugin's root, where that is not its own folder."""
