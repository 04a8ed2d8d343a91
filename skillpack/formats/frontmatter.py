"""Split a Markdown file into frontmatter and body, recovering what its author meant."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from skillpack.formats import yaml12
from skillpack.formats.records import Diagnostic, Severity
from sources.errors import FileError
from sources.limits import Limits

_OPENING = re.compile(r"\s*---+[^\S\r\n]*(\r\n|\n|\r)")
_COMMENT_ABOVE = re.compile(r"\s*(<!--.*?-->)(?=\s*---+\s*[\w-]+:)", re.DOTALL)
_CLOSING = re.compile(r"(?<=[\r\n])---+[^\S\r\n]*(\r\n|\n|\r|\Z)")
_BREAK = re.compile(r"\n\s*\n|\n(?=#)|\Z")
_STANDARD_FENCE = re.compile(r"---[ \t]*(\r?\n)?")
_KEY_LINE = re.compile(r"^([^\W\d][\w-]{0,63})[ \t]*:", re.MULTILINE)
_MORE_KEYS = re.compile(r"(?:\s|#.*\n)*[a-z][\w-]*:")
_ODD_BREAK = re.compile("[\x85\u2028\u2029]|\r(?!\n)")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")
_KNOWN_KEYS = ("name", "description", "arguments", "argument-hint", "disable-model-invocation")


@dataclass
class Document:
    path: str
    body: str
    header: str = ""
    first_line: int = 1
    present: bool = False
    fields: dict[str, Any] = field(default_factory=dict)
    as_typed: dict[str, str] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    repaired: bool = False
    """Whether a strict client would read the file's own bytes differently from `fields`."""
    keep_digits: bool = False

    def text(self, key: str) -> str:
        """A field as its author typed it, whichever type YAML gave it."""
        value = self.fields.get(key)
        if value is None or isinstance(value, str):
            return (value or "").strip()
        if key in self.as_typed:
            return self.as_typed[key]
        return next((_plain(chunk) for name, chunk in _chunks(self.header) if name.lower() == key), "")

    def note(
        self, code: str, message: str, fix: str, *, key: str = "", line: int = 1, severity: Severity = "warning"
    ) -> None:
        if key and (match := re.search(rf"(?im)^{re.escape(key)}\s*:", self.header)):
            line = self.first_line + self.header.count("\n", 0, match.start())
        self.diagnostics.append(Diagnostic(code, severity, self.path, message, fix, line))

    def repair(self, code: str, message: str, fix: str, *, key: str = "", line: int = 1) -> None:
        self.repaired = True
        self.note(code, message, fix, key=key, line=line)

    def first_paragraph(self) -> str:
        """The opening prose, or else the first heading."""
        blocks = [block.strip() for block in re.split(r"\n\s*\n|^(#.*)$", self.body[:8192], flags=re.M) if block]
        prose = (block for block in blocks if re.search(r"\w", block) and not block.startswith(("#", "```", "<", "![")))
        chosen = next(prose, None) or next(filter(None, blocks), "")
        return " ".join(chosen.lstrip("#> ").split())


def is_yes(value: object) -> bool:
    """YAML 1.2 takes `yes` and `on` for text, but their authors mean true."""
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def read(path: str, data: bytes, limits: Limits, *, keep_digits: bool = False) -> Document:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError("not-utf8", f"the file is not UTF-8 (see line {line})", "Save it as UTF-8.") from None
    if "\0" in text[:4]:
        raise FileError("not-utf8", "the file is not UTF-8 (it holds NUL bytes)", "Save it as UTF-8.")
    if not text.strip():
        raise FileError("empty-file", "the file is empty", "Write it, or delete it.")
    document = Document(path, text, keep_digits=keep_digits)
    if opening := _OPENING.match(text):
        _read_header(document, opening, limits)
    elif (comment := _COMMENT_ABOVE.match(text, 0, 4096)) and (opening := _OPENING.match(text, comment.end())):
        _read_header(document, opening, limits)  # Licence tools put their notice above everything else.
        document.body = f"{comment[1]}\n\n{document.body}"
    return document


def _read_header(document: Document, opening: re.Match[str], limits: Limits) -> None:
    text = document.body
    closing = _CLOSING.search(text, opening.end())
    if closing and _holds_body(text[opening.end() : closing.start()], limits):
        closing = None
    end = closing or _BREAK.search(text, opening.end())
    assert end
    header = text[opening.end() : end.start()]
    if len(header) + opening.end() > limits.frontmatter_size:
        raise yaml12.past_limit(limits, "frontmatter_size")
    if header.strip() and ":" not in header:
        return  # A horizontal rule.
    document.present, document.body = True, text[end.end() :]
    document.first_line = text.count("\n", 0, opening.end()) + 1
    lines = _ODD_BREAK.sub(lambda match: "\n" if match[0] == "\r" else " ", header)
    document.header = yaml12.with_plain_spaces(_INVISIBLE.sub("", lines))
    fences = text[: opening.end()], closing[0] if closing else ""
    if document.header != header or not all(map(_STANDARD_FENCE.fullmatch, fences)):
        document.repair(
            "frontmatter-layout",
            "the frontmatter does not open on the first line, is not closed, or holds invisible characters",
            "Start the file with a line of ---, close the frontmatter with another, and retype pasted lines.",
        )
    _read_fields(document, limits)
    for key in [key for key in document.fields if key != key.lower() and key.lower() in _KNOWN_KEYS]:
        if key.lower() not in document.fields:
            document.repair("key-case", f"the key {key!r} is not in lower case", f"Write {key.lower()!r}.", key=key)
            document.fields[key.lower()] = document.fields.pop(key)


def _holds_body(header: str, limits: Limits) -> bool:
    """Whether the frontmatter was never closed, and what seems to close it is a rule in the text."""

    def is_yaml(text: str) -> bool:
        try:
            yaml12.Parser("---\n" + text, limits).mapping()
        except yaml.YAMLError:
            return False
        return True

    if len(header) > limits.frontmatter_size:
        return False
    rest = header[found.end() :] if (found := _BREAK.search(header)) else ""
    looks_like_text = rest.startswith("#") or (rest[:1].strip() and rest.replace("\r", "").endswith("\n\n"))
    if (
        not looks_like_text
        or _MORE_KEYS.match(rest)
        or any(key.lower() in _KNOWN_KEYS for key in _KEY_LINE.findall(rest))
    ):
        return False
    return not is_yaml(header) and not is_yaml(rest)


def _read_fields(document: Document, limits: Limits) -> None:
    try:
        parser = yaml12.Parser("---\n" + document.header, limits, keep_digits=document.keep_digits)
        document.fields, document.as_typed = parser.mapping(), parser.as_typed
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        broken = _read_key_by_key(document, limits)
        if broken == ["argument-hint"]:  # By convention it is raw text.
            document.repaired = True
            document.note("argument-hint-raw", "argument-hint is read as text", "", key=broken[0], severity="info")
            return
        document.repair(
            "invalid-yaml",
            f"the frontmatter is not valid YAML ({cause}), so it was read key by key",
            "Put the value in double quotes.",
            key=broken[0] if broken else "",
            line=document.first_line + (mark.line - 1 if mark else 0),
        )
        return
    if not parser.portable:
        document.repair(
            "yaml-not-portable",
            "the frontmatter has an alias, a tag, a repeated key or a number that JSON cannot hold",
            "Write each key once, with its value in full.",
        )


def _read_key_by_key(document: Document, limits: Limits) -> list[str]:
    broken = []
    for key, chunk in _chunks(document.header):
        try:
            parser = yaml12.Parser(f"{key}:{chunk}".expandtabs(2), limits, keep_digits=document.keep_digits)
            document.fields[key] = parser.mapping()[key]
            document.as_typed |= parser.as_typed
        except (yaml.YAMLError, KeyError):
            document.fields[key] = _plain(chunk)
            broken.append(key)
    return broken


def _chunks(header: str) -> list[tuple[str, str]]:
    pieces = _KEY_LINE.split(header)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


def _plain(chunk: str) -> str:
    text = " ".join(re.sub(r"^\s*[|>][+-]?[ \t\r]*\n", "", chunk).split())
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
