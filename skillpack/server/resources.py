"""Resources, and the Skills extension that describes them."""

import base64

from mcp.extensions.skills.types import MAX_RESOURCES_PER_SKILL, MAX_TOTAL_SIZE

from skillpack.errors import UsageError
from skillpack.formats.records import DOCUMENT
from skillpack.server import uris
from skillpack.server.call import Call
from skillpack.server.text import as_text, mime_type, type_by_name
from skillpack.server.tools import Json
from skillpack.snapshots.view import Held, View

_PAGE = 200
_FOLDER = "inode/directory"


def list_resources(call: Call, cursor: str | None) -> Json:
    page, more = call.page(cursor, "resources", _PAGE, lambda view: list(view.skills.values()))
    return {"resources": [_resource(held) for held in page], **more}


def list_templates(call: Call, cursor: str | None) -> Json:
    template = {"uriTemplate": uris.TEMPLATE, "name": "skill-file", "description": "Any file of a skill"}
    page, more = call.page(cursor, "templates", _PAGE, lambda _: [template])
    return {"resourceTemplates": list(page), **more}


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
    return {"skills": [_entry(held) for held in page if _fits_every_host(held)], **more}


def get_skill(call: Call, address: str) -> Json:
    held, path = _locate(call, address)
    if address != uris.uri(held.name, path) or path != DOCUMENT:
        raise _not_found(call, address)
    if not _fits_every_host(held):
        raise UsageError(
            f"The skill {held.name} has over {MAX_RESOURCES_PER_SKILL} files or {MAX_TOTAL_SIZE >> 20} MiB, "
            "which is more than the Skills extension allows. Load it with the tool activate_skill."
        )
    return {"skill": _entry(held)}


def read_directory(call: Call, address: str, cursor: str | None) -> Json:
    view, _ = call.resume(cursor, address)
    children = _files_in(view, address) or _skills_in(view, address)
    if not children:
        raise _not_found(call, address)
    page, more = call.page(cursor, address, 5 * _PAGE, lambda _: [children[key] for key in sorted(children)])
    return {"resources": list(page), **more}


def _files_in(view: View, address: str) -> dict[str, Json]:
    name, path = uris.split(address) or ("", "")
    if (held := view.find(name)) is None:
        return {}
    prefix = f"{path}/" if path else ""
    children: dict[str, Json] = {}
    for file in held.skill().files:
        if file.path.startswith(prefix):
            child, is_folder, _rest = file.path[len(prefix) :].partition("/")
            entry: Json = {"uri": uris.uri(name, prefix + child), "name": child}
            if is_folder:
                entry["mimeType"] = _FOLDER
            elif file.path == DOCUMENT:
                entry = _resource(Held(name, held.item, held.part))
            elif kind := type_by_name(child):  # Otherwise only its bytes would tell.
                entry["mimeType"] = kind
            children[child] = entry if is_folder else entry | {"size": file.size}
    return children


def _skills_in(view: View, address: str) -> dict[str, Json]:
    """A qualifier is a directory too."""
    return {
        name: {"uri": root, "name": held.item.name, "mimeType": _FOLDER}
        for name, held in view.skills.items()
        if "/" in name and (root := uris.uri(name)).rpartition("/")[0] == address
    }


def _fits_every_host(held: Held) -> bool:
    files = held.skill().files
    return len(files) <= MAX_RESOURCES_PER_SKILL and sum(file.size for file in files) <= MAX_TOTAL_SIZE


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
