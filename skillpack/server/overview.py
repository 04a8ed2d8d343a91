"""What an agent is told up front: how to use the server, and as much of the catalog as the budget allows."""

import json
from bisect import bisect_left

from skillpack.formats.descriptions import LONGEST, shorten
from skillpack.server.call import Call
from skillpack.server.text import clip

_HOW_TO_USE = (
    "This server holds your organisation's Agent Skills: instructions for particular tasks. "
    "Before you start a task, call list_skills with a query that describes it. "
    "If a skill fits, call activate_skill with its name and follow what it returns. "
    "Read the files that it mentions with read_resource, passing the version that activate_skill gave you. "
    "A skill in the catalog below needs no search."
)
"""The first 247 characters stand alone: Codex shows its model no more, and no tool, until the model asks."""
_SHORTEST_DESCRIPTION = 40
_NOTICE_BYTES = 500


def instructions(call: Call) -> str:
    return clip(f"{_HOW_TO_USE}\n\n{catalog(call)}", call.settings.catalog_budget)


def catalog(call: Call) -> str:
    missing = [one for one in call.snapshot.visible(call.caller.groups) if not one.served]
    notice = clip(" ".join(one.notice(admin=call.caller.admin) for one in missing).strip(), _NOTICE_BYTES)
    notice += "\n\n" if notice else ""
    return notice + _fit(call, call.settings.catalog_budget - _size(f"{_HOW_TO_USE}\n\n{notice}"))


def _fit(call: Call, room: int) -> str:
    """Full descriptions, else shortened ones, else names, else a count."""
    listed = call.view.listed
    if not listed:
        return "No skills are available now."
    count = f"There are {len(listed)} skills, too many to show here: search them with list_skills."
    if len(listed) * 3 > room:
        return count
    names = f"Skills (list_skills gives their descriptions): {', '.join(held.name for held in listed)}"
    if _size(names) > room:
        return count
    descriptions = [" ".join(held.skill().description.split()) for held in listed]

    def described(length: int) -> str:
        cut = any(len(description) > length for description in descriptions)
        lines = (f"- {held.name}: {shorten(text, length)}" for held, text in zip(listed, descriptions, strict=True))
        return "\n".join(["Skills (list_skills gives full descriptions):" if cut else "Skills:", *lines])

    lengths = range(LONGEST, _SHORTEST_DESCRIPTION - 1, -1)
    if _size(whole := described(LONGEST)) <= room:
        return whole
    first_fit = bisect_left(lengths, True, key=lambda length: _size(described(length)) <= room)
    return described(lengths[first_fit]) if first_fit < len(lengths) else names


def _size(text: str) -> int:
    """As it travels, with JSON's escapes."""
    return len(json.dumps(text, ensure_ascii=False).encode()) - 2
