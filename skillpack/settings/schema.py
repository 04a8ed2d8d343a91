"""Check a YAML file against a shape, with errors that name the line.

Every scalar reaches its converter as typed, so `ref: 1.10` stays 1.10 and `name: no` stays no.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import yaml

from skillpack.errors import UsageError, suggestion
from skillpack.formats.yaml12 import with_plain_spaces


class Fields(NamedTuple):
    """A mapping with known keys. A bare scalar stands for the `shorthand` key."""

    keys: Mapping[str, "Shape"]
    required: tuple[str, ...] = ()
    shorthand: str = ""


class Many(NamedTuple):
    """A list. One item may be given without brackets."""

    item: "Shape"
    may_be_empty: bool = True


class Named(NamedTuple):
    """A mapping whose keys the user chooses."""

    item: "Shape"


Shape = Fields | Many | Named | Callable[[str], Any]


class Section(dict[str, Any]):
    """A mapping that remembers where it stood."""

    where = ""


def load(path: str, text: str, shape: Fields) -> Section:
    try:
        node = yaml.compose(with_plain_spaces(text), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        # The error's own text would quote the line, which may hold a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "a control character"
        raise UsageError(
            f"{path}:{mark.line + 1 if mark else 1}: not valid YAML ({problem}). "
            "Indent with spaces, and quote values that hold ': ', '*' or a backslash in single quotes."
        ) from None
    return Section() if node is None or _is_blank(node) else _convert(path, node, shape, "the file")


def _is_blank(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def _convert(path: str, node: yaml.Node, shape: Shape, name: str) -> Any:
    where = f"{path}:{node.start_mark.line + 1}"
    if isinstance(shape, Many):
        items = node.value if isinstance(node, yaml.SequenceNode) else [] if _is_blank(node) else [node]
        if not items and not shape.may_be_empty:
            raise UsageError(f"{where}: {name} is empty. Fill it in, or remove the key.")
        return tuple(_convert(path, item, shape.item, name) for item in items)
    if isinstance(shape, Fields | Named):
        section = _mapping(path, node, shape, name, where)
        section.where = where
        return section
    try:
        if not isinstance(node, yaml.ScalarNode) or _is_blank(node):
            raise ValueError("one value")
        return shape(node.value)
    except ValueError as error:
        raise UsageError(f"{where}: {name} must be {error}.") from None


def _mapping(path: str, node: yaml.Node, shape: Fields | Named, name: str, where: str) -> Section:
    section = Section()
    if isinstance(node, yaml.MappingNode):
        for key_node, value in node.value:
            key, at = str(key_node.value).strip(), f"{path}:{key_node.start_mark.line + 1}"
            if key in section:
                raise UsageError(f"{at}: the key {key!r} stands twice. Keep one.")
            if isinstance(shape, Fields) and key not in shape.keys:
                hint = suggestion(key, shape.keys) or f" The keys here are {', '.join(shape.keys)}."
                shown = repr(key[:40]) if "://" not in key else "that is a URL"
                raise UsageError(f"{at}: unknown key {shown}.{hint}")
            section[key] = _convert(path, value, shape.keys[key] if isinstance(shape, Fields) else shape.item, key)
    elif not _is_blank(node):
        if not (isinstance(shape, Fields) and shape.shorthand):
            raise UsageError(f"{where}: {name} must be a list of `key: value` lines.")
        section[shape.shorthand] = _convert(path, node, shape.keys[shape.shorthand], name)
    for key in shape.required if isinstance(shape, Fields) else ():
        if key not in section:
            raise UsageError(f"{where}: this entry of {name} has no {key}. Add it.")
    return section
