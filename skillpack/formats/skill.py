"""Read a SKILL.md, and repair it so that every client accepts it. A valid one is left byte for byte."""

from typing import NamedTuple

from skillpack.formats import frontmatter, yaml12
from skillpack.formats.descriptions import LONGEST, shorten
from skillpack.formats.frontmatter import Document
from skillpack.formats.slugs import is_valid, slug
from skillpack.hashing import fingerprint
from sources.limits import Limits

_MAX_COMPATIBILITY = 500


class SkillDocument(NamedTuple):
    document: Document
    data: bytes
    """What is served."""

    @property
    def name(self) -> str:
        return str(self.document.fields["name"])

    @property
    def body_start(self) -> int:
        return len(self.data) - len(self.document.body.encode())

    @property
    def manual(self) -> bool:
        return frontmatter.is_yes(self.document.text("disable-model-invocation"))


def read_skill(path: str, data: bytes, folder: str, limits: Limits, *, at_root: bool, strict: bool) -> SkillDocument:
    """`folder` is the name of the skill's folder, or of the repo where the skill is `at_root`."""
    document = frontmatter.read(path, data, limits)
    if not document.present:
        document.repair(
            "no-frontmatter",
            "there is no frontmatter, so the name comes from the folder and the description from the text",
            "Start the file with name: and description: between two lines of ---.",
        )
    name = _settle_name(document, folder, at_root)
    description = _settle_description(document, name)
    _check_optional_fields(document, strict)
    if document.repaired:
        typed = frontmatter.read(path, data, limits, keep_digits=True).fields  # They are about to be written anew.
        rest = {key: value for key, value in typed.items() if key not in ("name", "description")}
        document.fields = {"name": name, "description": description, **rest}
        header = f"---\n{yaml12.dump(document.fields)}"
        if len(header) > limits.frontmatter_size:
            raise yaml12.past_limit(limits, "frontmatter_size")
        data = f"{header}---\n{document.body}".encode()
    return SkillDocument(document, data)


def _settle_name(document: Document, folder: str, at_root: bool) -> str:
    typed = document.text("name")
    if is_valid(typed):
        if document.fields["name"] != typed:
            document.repair("invalid-name", "the name is not plain text", f'Write name: "{typed}".', key="name")
        elif typed != folder and not at_root:
            message = f"the name {typed!r} differs from the folder's, {folder!r}; the name is used"
            document.note("name-mismatch", message, "Rename one to match the other.", key="name")
        return typed
    name = slug(folder) or slug(typed) or f"skill-{fingerprint(folder)[:6]}"
    if typed:
        message = f"the name {typed[:80]!r} is not 1 to 64 lower-case letters, digits and hyphens; served as {name!r}"
        document.repair("invalid-name", message, f"Write name: {name}.", key="name")
    elif document.present:
        document.repair("missing-name", f"there is no name; served as {name!r}", f"Add name: {name}.")
    return name


def _settle_description(document: Document, name: str) -> str:
    value = document.fields.get("description")
    description = document.text("description")
    if not description:
        if document.present:
            message = "there is no description, so the first paragraph stands in"
            document.repair("missing-description", message, "Say what the skill does and when to use it.")
        return shorten(document.first_paragraph() or name)
    if not isinstance(value, str):
        document.repair("invalid-description", "the description is not text", "Put it in quotes.", key="description")
    elif len(value) > LONGEST:
        message = f"the description has {len(value):,} characters, so it was shortened to {LONGEST:,}"
        document.repair("description-too-long", message, "Shorten it.", key="description")
    return shorten(description)


def _check_optional_fields(document: Document, strict: bool) -> None:
    """The specification's rules for fields that clients take as they come."""
    fields = document.fields
    metadata = fields.get("metadata") or {}
    broken = [key for key in ("license", "allowed-tools", "compatibility") if not isinstance(fields.get(key, ""), str)]
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        broken.append("metadata")
    for key in broken:
        wanted = "a map of text values" if key == "metadata" else "text"
        message = f"the specification wants {key} to be {wanted}"
        document.note("field-type", message, "Use quoted text.", key=key, severity="warning" if strict else "info")
    if len(document.text("compatibility")) > _MAX_COMPATIBILITY:
        message = f"compatibility is longer than {_MAX_COMPATIBILITY} characters"
        document.note("field-too-long", message, "Shorten it.", key="compatibility")
