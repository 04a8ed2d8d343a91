"""Write a deployable server. A skill's text goes into its two JSON files and nowhere else."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from string import Template

import msgspec

from skillpack.errors import UsageError
from skillpack.formats.slugs import slug
from skillpack.hashing import fingerprint
from skillpack.settings.files import read_text, write_text
from skillpack.toolkit import schemas
from skillpack.toolkit.documents import Declaration
from skillpack.toolkit.inputs import BUILD_RECORD

_DATA = ("tools.json", "skills.json")


@dataclass
class Report:
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """The files that their owner has edited."""


def build(declarations: Sequence[Declaration], out: str, transport: str) -> Report:
    try:
        return _write(Path(out), _files(declarations, out, ["stdio", "http"] if transport == "both" else [transport]))
    except OSError as error:
        raise UsageError(f"cannot write in {out} ({error.strerror}). Give --out a writable folder.") from None


def _files(declarations: Sequence[Declaration], out: str, transports: list[str]) -> dict[str, str]:
    def template(name: str) -> str:
        return resources.files("skillpack.toolkit.package").joinpath(name).read_text(encoding="utf-8")

    def as_json(value: object) -> str:
        return json.dumps(value, indent=2, ensure_ascii=False) + "\n"

    stem = slug(os.path.basename(out)).removesuffix("-mcp").lstrip("0123456789-") or "skills"
    name = f"{stem}-mcp"  # The suffix keeps a folder called `json` or `mcp` from naming the package so.
    commands = "\n".join(f"    {name} --transport {one}{' --port 8000' * (one == 'http')}" for one in transports)
    values = {"name": name, "module": name.replace("-", "_"), "commands": commands}
    skills = {
        schemas.tool_name(one.name): {"instructions": one.body.replace("\r\n", "\n").strip(), "usage": one.usage()}
        for one in declarations
    }
    return {
        **dict.fromkeys((f"handlers/{tool}.py" for tool in skills), template("handler.py")),
        **dict.fromkeys(("__init__.py", "handlers/__init__.py"), ""),
        **{file: template(file) for file in ("server.py", "calling.py")},
        **{file: Template(template(f"{file}.in")).substitute(values) for file in ("pyproject.toml", "README.md")},
        "skills.json": as_json({"name": name, "transports": transports, "skills": skills}),
        "tools.json": as_json({"tools": [schemas.tool(one) for one in declarations]}),
    }


def _write(out: Path, files: dict[str, str]) -> Report:
    record, report = _record(out), Report()
    (out / "handlers").mkdir(exist_ok=True)
    for name, text in files.items():
        now = _digest(out / name)
        if now not in (None, record.get(name), fingerprint(text)) and name not in _DATA:
            report.kept.append(name)
            continue
        if now != fingerprint(text):
            write_text(str(out / name), text)
            report.written.append(name)
        record[name] = fingerprint(text)
    for path in sorted((out / "handlers").glob("*.py")):
        if (name := f"handlers/{path.name}") in record and name not in files:
            if _digest(path) == record[name]:
                path.unlink()
                del record[name]
            (report.kept if name in record else report.removed).append(name)
    if report.written or report.removed:
        write_text(str(out / BUILD_RECORD), json.dumps(record, indent=2, sort_keys=True) + "\n")
    return report


def _record(out: Path) -> dict[str, str]:
    """The digest of each file as it was last written. Without one, a file that differs counts as edited."""
    path = out / BUILD_RECORD
    if not path.exists():
        out.mkdir(parents=True, exist_ok=True)
        is_ours = all((out / name).exists() for name in (*_DATA, "handlers"))
        if not is_ours and any(not entry.name.startswith(".") for entry in out.iterdir()):
            raise UsageError(f"{out} holds files that build did not write. Give --out a new or empty folder.")
        write_text(str(path), "{}\n")
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(read_text(str(path), "build record"), type=dict[str, str])
    return {}


def _digest(path: Path) -> str | None:
    """Line ends do not count, since git may have changed them."""
    return fingerprint(path.read_text(encoding="utf-8-sig", errors="replace")) if path.exists() else None
