"""The text that puts a skill into an agent's context."""

import logging
import os
import posixpath
import re
from bisect import bisect_left
from html import escape

from skillpack.errors import CacheError, DamagedError
from skillpack.formats.records import BUSY, DOCUMENT, Skill
from skillpack.formats.templates import fill_folders
from skillpack.server.call import Call
from skillpack.server.text import TEXT_LIMIT, window
from skillpack.server.uris import uri
from skillpack.snapshots import directories
from skillpack.snapshots.view import Held

_LEAST_FOR_FILES = 6000
_READ_ON_BYTES = 500
_OWN_TAGS = re.compile(r"<(?=/?skill_(?:content|header|resources)\b)")
logger = logging.getLogger(__name__)


def activate(call: Call, held: Held, *, header_only: bool = False, limit: int = TEXT_LIMIT) -> str:
    skill = held.skill()
    data = held.read(skill.files[0])
    directory = "" if header_only else _directory(call, held, skill)
    tag = "skill_header" if header_only else "skill_content"
    place = f' directory="{escape(directory)}"' if directory else ""
    opening = f'<{tag} name="{escape(held.name)}" version="{skill.version}"{place}>\n'
    closing = "\n".join([*_guidance(call, held, skill, directory, header_only), f"</{tag}>"])

    def present(text: str) -> str:
        if not header_only:  # With no directory, a relative path serves for read_resource and for a saved copy.
            text = fill_folders(text, directory or ".", posixpath.basename(held.item.path), skill.plugin_root)
        return _OWN_TAGS.sub("&lt;", text.strip("\r\n\ufeff"))  # A skill cannot close its own wrapping.

    start, end = (0, skill.body_start) if header_only else (skill.body_start, len(data))
    room = limit - len(opening.encode()) - len(closing.encode()) - 4
    text = present(data[start:end].decode())
    files = resource_list(held, skill, max(_LEAST_FOR_FILES, room - len(text.encode())))
    room -= len(files.encode())
    if len(text.encode()) > room:
        room -= _READ_ON_BYTES
        sizes = range(room, 0, -64)  # Filling in may lengthen the text, so the piece that fits is searched for.
        fits = bisect_left(sizes, True, key=lambda size: len(present(window(data, start, size)[0]).encode()) <= room)
        piece, offset = window(data, start, sizes[min(fits, len(sizes) - 1)])
        text = f"{present(piece)}\n\n{read_on(held, DOCUMENT, offset, len(data))}"
    if not header_only:
        call.loaded(held)
    call.library.publisher.hand_out(held)
    return f"{opening}{text}\n\n{files}\n{closing}"


def read_on(held: Held, path: str, offset: int, size: int) -> str:
    return (
        f"[Cut at byte {offset} of {size}. To read on, call read_resource with "
        f'name="{held.name}", path="{path}", version="{held.item.version}", offset={offset}.]'
    )


def resource_list(held: Held, skill: Skill, room: int) -> str:
    files = sorted(skill.files[1:], key=lambda file: file.path.count("/")) + list(skill.linked)
    lines: list[str] = []
    room -= 200
    for file in files:
        target = uri(held.name, file.path).replace("&", "%26")  # It then reads the same as XML and as plain text.
        address = "" if file.path.startswith("../") else f' uri="{target}"'
        line = f"<file{address}>{escape(file.path, quote=False)}</file>"
        if (room := room - len(line.encode()) - 1) < 0:
            lines.append(f'[{len(files) - len(lines)} more files. read_resource with path="." lists them all.]')
            break
        lines.append(line)
    return "\n".join(["<skill_resources>", *lines, "</skill_resources>"])


def _directory(call: Call, held: Held, skill: Skill) -> str:
    if not (call.ticket.local and call.settings.directories and directories.has_programs(skill)):
        return ""
    call.repeatable = False  # The folder may be deleted at any time.
    try:
        return directories.materialise(held, skill).replace(os.sep, "/")
    except DamagedError:
        raise
    except CacheError as error:
        logger.warning("%s", error)
        return ""


def _guidance(call: Call, held: Held, skill: Skill, directory: str, header_only: bool) -> list[str]:
    lines = [f'To read this skill\'s files, call read_resource and pass version="{skill.version}".']
    may_run = any(one.scripts for one in call.settings.sources if one.name == held.part.source)
    if may_run and any(file.path.startswith("scripts/") and file.path.endswith(".py") for file in skill.files):
        lines.append("Run its Python scripts with execute_skill_script.")
    if directory:
        lines.append("Its files are also in the read-only directory named above: run its scripts from there.")
    elif directories.has_programs(skill) and not header_only:
        lines.append(
            "Its files are remote, not on your machine. To run a script, fetch it and the files that it needs with "
            "read_resource, and save them in one folder under the same relative paths; that folder is the skill's base."
        )
    busy = (one for one in held.part.catalog.manifest.headlines if (one.code, one.path) == (BUSY, held.item.path))
    notices = [*call.notices(held.part.source), *(f"This skill may be stale: {one.message}." for one in busy)]
    return lines + [escape(notice, quote=False) for notice in notices]
