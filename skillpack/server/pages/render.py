"""Fill a template. A page has no script, and loads nothing: its one style sheet is in it."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

_STYLE = (files("skillpack.server.pages") / "templates" / "style.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_TEMPLATES = Environment(
    loader=PackageLoader("skillpack.server.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["style"] = Markup(_STYLE)
_TEMPLATES.filters |= {
    "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
    "short": lambda revision: revision.removeprefix("sha256:")[:12],
    "moment": lambda timestamp: f"{timestamp[:10]} {timestamp[11:16]} UTC",
}


def render(template: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
    page = _TEMPLATES.get_template(f"{template}.html").render(values)
    return HTMLResponse(page.encode(errors="replace"), status, {"Content-Security-Policy": _POLICY})
