"""Resources, and the Skills extension that describes them."""

import base64

from skillpack.formats.records import DOCUMENT
from skillpack.server import uris
from skillpack.server.call import Call
from skillpack.server.text import as_text, mime_type
from skillpack.server.tools import Json
from skillpack.snapshots.view import Held

_PAGE = 200


def list_resources(call: Call, cursor: str | None) -> Json:
    page, more = call.page(cursor, "resources", _PAGE, lambda view: list(view.skills.values()))
    return {"resources": [_resource(held) for held in page], **more}


def list_templates(call: Call, cursor: str | None) -> Json:
    template = {"uriTemplate": uris.TEMPLATE, "name": "skill-file", "description": "Any file of a skill"}
    return {"resourceTemplates": [template]}


def read(call: Call, address: str) -> Json:
    held, path = _locate(call, address)
    file = next((file for file in held.skill().files if file.path == path), None)
    if file is None:
        raise _not_found(call, address)
    data = held.read(file)
    text = data.decode() if path == DOCUMENT else as_text(path, data)
    if path == DOCUMENT:
        call.loaded(held)
    content = {"blob": base64.b64encode(data).decode()} if text is None else {"text": text}
    return {"contents": [{"uri": address, "mimeType": mime_type(path, is_text=text is not None), **content}]}


def list_skills(call: Call, cursor: str | None) -> Json:
    page, more = call.page(cursor, "skills", _PAGE, lambda view: list(view.skills.values()))
    return {"skills": [_entry(held) for held in page], **more}


def get_skill(call: Call, address: str) -> Json:
    held, path = _locate(call, address)
    if address != uris.uri(held.name, path) or path != DOCUMENT:
        raise _not_found(call, address)
    return {"skill": _entry(held)}


def read_directory(call: Call, address: str, cursor: str | None) -> Json:
    view, _ = call.resume(cursor, address)
    name, path = uris.split(address) or ("", "")
    held, prefix = view.find(name), f"{path}/" if path else ""
    children: dict[str, Json] = {}
    for file in held.skill().files if held else ():
        if file.path.startswith(prefix):
            child, is_folder, _rest = file.path[len(prefix) :].partition("/")
            details = (
                {"mimeType": "inode/directory"} if is_folder else {"mimeType": mime_type(child), "size": file.size}
            )
            children[child] = {"uri": uris.uri(name, prefix + child), "name": child, **details}
    if not children:
        raise _not_found(call, address)
    page, more = call.page(cursor, address, 5 * _PAGE, lambda _: [children[key] for key in sorted(children)])
    return {"resources": list(page), **more}


def _locate(call: Call, address: str) -> tuple[Held, str]:
    name, path = uris.split(address) or ("", "")
    if (held := call.view.find(name)) is None:
        raise _not_found(call, address)
    return Held(name, held.item, held.part), path


def _not_found(call: Call, address: str) -> Exception:
    return call.missing(f"Resource not found: {address[:300]!r}. resources/list gives each skill's address.")


def _resource(held: Held) -> Json:
    return {
        "uri": uris.uri(held.name, DOCUMENT),
        "name": held.item.name,
        **({"title": held.name} if held.name != held.item.name else {}),
        "description": held.skill().description,
        "mimeType": "text/markdown",
        "_meta": {"io.modelcontextprotocol.skills/version": held.item.version},
    }


def _entry(held: Held) -> Json:
    skill = held.skill()
    files = [
        {"uri": uris.uri(held.name, file.path), "digest": f"sha256:{file.sha256.hex()}", "size": file.size}
        for file in skill.files
    ]
    return {"uri": uris.uri(held.name, DOCUMENT), "frontmatter": skill.frontmatter, "resources": files}
