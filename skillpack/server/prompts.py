"""One prompt for each command, and for each skill that only a person may invoke."""

from collections.abc import Mapping

from skillpack.errors import suggestion
from skillpack.formats.records import Argument
from skillpack.formats.templates import ARGUMENTS, fill_arguments, render
from skillpack.server.activation import resource_list
from skillpack.server.call import Call
from skillpack.server.text import TEXT_LIMIT
from skillpack.server.tools import Json
from skillpack.snapshots.view import Held

_PAGE = 500


def list_prompts(call: Call, cursor: str | None) -> Json:
    page, more = call.page(cursor, "prompts", _PAGE, lambda view: list(view.prompts.items()))
    return {"prompts": [describe(name, held) for name, held in page], **more}


def get_prompt(call: Call, name: str, values: Mapping[str, str]) -> Json:
    held = call.view.prompts.get(name)
    if held is None:
        raise call.missing(f"There is no prompt named {name[:140]!r}.{suggestion(name[:140], call.view.prompts)}")
    if held.item.manual:
        skill = held.skill()
        description, text = skill.description, fill_arguments(held.body(skill), values.get(ARGUMENTS, ""))
        if len(skill.files + skill.linked) > 1:
            how = f'Read these with read_resource, passing name="{held.name}" and version="{skill.version}".'
            text += f"\n\n{resource_list(held, skill, TEXT_LIMIT)}\n{how}"
            call.library.publisher.hand_out(held)
    else:
        command = held.command()
        description, text = command.description, render(command, values)
    call.loaded(held)
    return {"description": description, "messages": [{"role": "user", "content": {"type": "text", "text": text}}]}


def describe(name: str, held: Held) -> Json:
    if held.item.manual:
        skill = held.skill()
        hint = skill.frontmatter.get("argument-hint") or ""
        description = skill.description
        arguments: tuple[Argument, ...] = (
            Argument(ARGUMENTS, f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else str(hint)),
        )
    else:
        command = held.command()
        description, arguments = command.description, command.arguments
    listed = [{"name": one.name, "description": one.description, "required": one.required} for one in arguments]
    return {"name": name, "description": description, "arguments": listed}
