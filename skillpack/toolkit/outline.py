"""Sections, tables and lists of a Markdown body.

These go line by line, because people type tables that a Markdown parser takes for prose, and because a server reads
thousands of bodies while a client waits.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d{1,3}[.)]) +)?(`{3,}(?=[^`]*$)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})(?!#)\s*(.*)")
_HEADING_ID = re.compile(r"\{#[\w-]+\}$")
_UNDERLINE = re.compile(r" {0,3}(=+|-{3,})")
_RULE = re.compile(r"[\s|:+=\u2013\u2014-]*")
_ITEM = re.compile(r"\s*(?:[-*+\u2022]|\d{1,3}[.)])\s+(.*)")
_CELL_PIECE = re.compile(r"\\\||`[^`]*`|\||[^\\`|]+|.")


class Line(NamedTuple):
    number: int
    text: str
    code: bool = False
    level: int = 0
    """Above zero for a heading, whose text has no marks."""


class Row(NamedTuple):
    number: int
    cells: list[str]


class Table(NamedTuple):
    caption: str
    """The line of text or the heading above it."""
    rows: list[Row]


def lines_of(body: str, first_number: int = 1) -> list[Line]:
    lines: list[Line] = []
    fence, in_comment = "", False
    for number, typed in enumerate(re.split(r"\r\n|\r|\n", body), first_number):
        text = typed.rstrip()
        if not in_comment and (not text or text[0].isalpha() or text[0] == "|"):  # Most lines, spared the patterns.
            lines.append(Line(number, text, bool(fence)))
        elif not fence and (in_comment or text.lstrip().startswith("<!--")):
            in_comment = "-->" not in text
        elif (marks := _FENCE.match(text)) or fence:
            if marks and (not fence or (marks[1].startswith(fence) and marks.end() == len(text))):
                fence = "" if fence else marks[1]
            lines.append(Line(number, text, code=True))
        elif heading := _HEADING.match(text):
            lines.append(Line(number, _HEADING_ID.sub("", heading[2]).rstrip("# "), level=len(heading[1])))
        elif _UNDERLINE.fullmatch(text) and lines and _ends_in_title(lines):
            lines[-1] = lines[-1]._replace(level=1 if "=" in text else 2)
        else:
            lines.append(Line(number, text))
    return lines


def _ends_in_title(lines: Sequence[Line]) -> bool:
    """The end of a longer paragraph is none: the dashes below it were meant as a rule."""
    line, above = lines[-1], lines[-2] if len(lines) > 1 else Line(0, "")
    is_alone = not above.text or above.code or above.level > 0
    return is_alone and not line.code and not line.level and re.fullmatch(r"\w[\w ]{0,40}:?", line.text) is not None


def words(text: str) -> str:
    """A title or a label, less its case, marks and numbering."""
    return " ".join(re.findall(r"[^\W\d_]+", text.lower()))


def section(lines: Sequence[Line], title: str) -> list[Line]:
    """The headings that match a pattern, with all below them.

    A deeper heading counts only where it is the only one: several of those describe an API, not the skill.
    """
    starts = [index for index, line in enumerate(lines) if line.level and re.fullmatch(title, words(line.text))]
    found: list[Line] = []
    for start in starts if len(starts) == 1 else [index for index in starts if lines[index].level <= 2]:
        if not found or found[-1].number < lines[start].number:
            ends = (index for index in range(start + 1, len(lines)) if 0 < lines[index].level <= lines[start].level)
            found += lines[start : next(ends, len(lines))]
    return found


def tables(lines: Sequence[Line]) -> Iterator[Table]:
    """Runs of lines with pipes or tabs between cells. The rule under the header and the outer pipes are optional."""
    table, gap, was_framed = Table("", []), 0, False
    for line in lines:
        is_framed = line.text.lstrip().startswith("|")
        is_row = not line.code and not line.level and (is_framed or len(_cells(line.text.strip())) > 1)
        if is_row and not _RULE.fullmatch(line.text):
            if 0 < gap == len(table.rows) and was_framed and not is_framed:  # Prose with a pipe, or another table.
                yield table
                table, gap = Table("", []), 0
            table.rows.append(Row(line.number, _cells(line.text)))
            was_framed = is_framed
        elif not line.text:
            gap = len(table.rows)
        elif is_row and "-" in line.text and 0 < gap == len(table.rows) - 1:  # The last row headed another table.
            yield Table(table.caption, table.rows[:gap])
            table, gap = Table("", table.rows[gap:]), 0
        elif not _RULE.fullmatch(line.text):
            if table.rows:
                yield table
            table, gap = Table(line.text, []), 0
    if table.rows:
        yield table


def _cells(text: str) -> list[str]:
    if "|" not in text:
        return [cell.strip() for cell in text.split("\t")]
    cells = [""]
    for piece in _CELL_PIECE.findall(text.strip().removeprefix("|")):
        if piece == "|":
            cells.append("")
        else:
            cells[-1] += piece.replace("\\|", "|")
    return [" ".join(re.sub(r"(?i)<br ?/?>", " ", cell).split()) for cell in (cells if cells[-1] else cells[:-1])]


def items(lines: Sequence[Line]) -> list[Line]:
    """Each list item, with the lines that it wraps onto."""
    found: list[Line] = []
    wrapping = False
    for line in lines:
        if line.code or line.level or _RULE.fullmatch(line.text):
            wrapping = False
        elif item := _ITEM.match(line.text):
            found.append(Line(line.number, " ".join(item[1].split())))
            wrapping = True
        elif wrapping:
            found[-1] = found[-1]._replace(text=f"{found[-1].text} {' '.join(line.text.split())}")
    return found


def unwrapped(text: str, marks: Sequence[str] = ("**", "`", '""', "''", "\u201c\u201d", "\u2018\u2019")) -> str:
    """Text less the emphasis, backticks or quotes around all of it."""
    for mark in marks:
        opening, closing = (mark, mark) if mark in ("**", "`") else (mark[0], mark[1])
        inner = text[len(opening) : -len(closing)]
        if text == opening + inner + closing and closing not in inner:
            text = inner
    return text
