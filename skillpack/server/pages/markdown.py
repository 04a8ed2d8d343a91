"""A source's Markdown as HTML in which its text stays text."""

import re
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token
from markupsafe import Markup

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_ANCHOR = "text-"
_MOST_ADDRESS_BYTES = 1 << 20


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Short rows are filled up with cells, so that a few kilobytes of tables could take gigabytes."""
    return len(state.tokens) <= len(state.src) and table(state, start, end, silent)


_PARSER.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})


def to_html(text: str, address_of: Callable[[str], str | None]) -> Markup:
    """`address_of` says where on this server a relative path leads, if anywhere."""
    tokens = _PARSER.parse(text)
    addresses = (value for token in tokens for child in token.children or () for value in child.attrs.values())
    if sum(len(str(address)) for address in addresses) > _MOST_ADDRESS_BYTES:  # A reference is repeated at each use.
        return Markup('<pre class="wrapped">{}</pre>').format(text)
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"  # The page has the one first-level heading.
        if token.type == "heading_open" and following:
            token.attrs["id"] = _anchor(following.content)
        if alignment := token.attrs.pop("style", None):  # The page's policy allows no inline style.
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        if token.children:
            token.children = _with_safe_links(token.children, address_of)
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def _with_safe_links(tokens: Sequence[Token], address_of: Callable[[str], str | None]) -> list[Token]:
    """An image becomes a link, so that reading a page tells no other host."""
    safe: list[Token] = []
    link: Token | None = None
    for token in tokens:
        if token.type == "image":
            label = Token("text", "", 0, content=f"[image: {token.content}]" if token.content else "[image]")
            opening = None if link else _link(str(token.attrs["src"]), address_of)
            safe += [opening, label, _closing(opening)] if opening else [label]
        elif token.type == "link_open":
            safe.append(link := _link(str(token.attrs["href"]), address_of))
        elif token.type == "link_close" and link:
            safe.append(_closing(link))
            link = None
        else:
            safe.append(token)
    return safe


def _link(target: str, address_of: Callable[[str], str | None]) -> Token:
    if re.match(r"(?i)https?://|mailto:", target):
        return Token("link_open", "a", 1, {"href": target, "rel": "noreferrer nofollow"})
    path, _, fragment = target.partition("#")
    address = address_of(unquote(path)) if path else f"#{_anchor(unquote(fragment))}"
    return Token("link_open", "a", 1, {"href": address}) if address else Token("link_open", "span", 1)


def _closing(opening: Token) -> Token:
    return Token("link_close", opening.tag, -1)


def _anchor(heading: str) -> str:
    """As forges make them, behind a prefix that keeps them apart from the page's own."""
    return _ANCHOR + re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")
