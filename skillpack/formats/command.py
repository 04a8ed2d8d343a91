"""Read a command: a COMMAND.md with declared arguments, or a NAME.md as plugin repos write them."""

import posixpath
import re
from typing import Any

from skillpack.formats import frontmatter
from skillpack.formats.descriptions import shorten
from skillpack.formats.frontmatter import Document
from skillpack.formats.records import Argument, Command, Diagnostic, File
from skillpack.formats.slugs import slug
from skillpack.formats.templates import ARGUMENTS, TAG_NAME, unbalanced
from skillpack.hashing import fingerprint
from sources.limits import Limits

DECLARED = "COMMAND.md"


def read_command(
    file: File, data: bytes, root_name: str, limits: Limits, *, plain: bool
) -> tuple[Command, list[Diagnostic]]:
    document = frontmatter.read(file.path, data, limits)
    typed = posixpath.basename(file.path)[:-3] if plain else declared_name(document, root_name)
    name = as_command_name(typed)
    if name != typed:
        message = f"the name {typed[:80]!r} cannot be typed as a command; served as {name!r}"
        document.note("invalid-name", message, "Use letters, digits and hyphens.", key="name")
    description = shorten(document.text("description")) or shorten(document.first_paragraph(), 200)
    if plain:
        arguments: tuple[Argument, ...] = (Argument(ARGUMENTS, document.text("argument-hint")[:1024]),)
    else:
        arguments = _declared_arguments(document)
        if unbalanced(document.body):
            message = "an {{#if}} or {{/if}} has no partner, so it stays as text"
            document.note("unbalanced-template", message, "Close each {{#if NAME}} with {{/if}}.")
    version = fingerprint("command", name, plain, file.sha256)[:16]
    template = document.body.lstrip("\r\n")
    return Command(name, description, version, arguments, template, plain, file), document.diagnostics


def declared_name(document: Document, root_name: str) -> str:
    return document.text("name") or posixpath.basename(posixpath.dirname(document.path)) or root_name


def as_command_name(typed: str) -> str:
    return typed if re.fullmatch(r"\w[\w.:-]{0,127}", typed) else slug(typed) or f"command-{fingerprint(typed)[:6]}"


def _declared_arguments(document: Document) -> tuple[Argument, ...]:
    declared: Any = document.fields.get("arguments") or []
    arguments: dict[str, Argument] = {}
    for entry in declared if isinstance(declared, list) else [None]:
        if isinstance(entry, str):
            entry = {"name": entry}
        fields = {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
        name = str(fields.get("name") or "").strip()
        if not name or name in arguments:
            fix = "List each argument once, as `- name: NAME` with an optional description and required."
            document.note(
                "invalid-arguments", "an argument has no name of its own, so it is left out", fix, key="arguments"
            )
            continue
        if not re.fullmatch(TAG_NAME, name):
            message = f"no tag can name the argument {name[:80]!r}, so its value is never filled in"
            document.note("invalid-arguments", message, "Use letters, digits and hyphens.", key="arguments")
        required = frontmatter.is_yes(fields.get("required"))
        arguments[name] = Argument(name, str(fields.get("description") or "").strip(), required)
    return tuple(arguments.values())
