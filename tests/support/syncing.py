"""Try many sources with one run of the command."""

import io
import stat
import tempfile
import zipfile
from pathlib import Path

from tests.support.trees import Link, Script


def configure(product, sources, **settings):
    """`sources` maps each name to a location, or to that source's settings. Returns the flag that names the file."""
    entries = [{"name": name, **(one if isinstance(one, dict) else {"url": one})} for name, one in sources.items()]
    return product.config({"sources": entries, **settings})


def sync(product, sources, env=None, **settings):
    """Each source's status, by name."""
    report = product.json("sync", configure(product, sources, **settings), env=env, status=None)
    return {source["name"]: source for source in report["sources"]}


def expect(product, cases, env=None, **settings):
    """Each case is a source, and then its revision, its number of skills, or a list of what its error says."""
    found = sync(product, {name: case[0] for name, case in cases.items()}, env, **settings)
    wrong = {}
    for name, (_, wanted) in cases.items():
        error = found[name]["error"]
        if isinstance(wanted, list):
            right = error and "failed unexpectedly" not in error and all(words in error for words in wanted)
        else:
            right = not error and found[name]["skills" if isinstance(wanted, int) else "revision"] == wanted
        if not right:
            wrong[name] = f"{name}: wanted {wanted!r}, got {error or found[name]}"
    assert not wrong, "\n".join(wrong.values())
    return found


def failure(server, index=0):
    return server.status()["sources"][index]["error"] or ""


def served_files(product, *arguments):
    """Every file of every skill, as `export` writes them."""
    out = Path(tempfile.mkdtemp(dir=product.home))
    product.run("export", *arguments, "--out", out)
    files = (path for path in out.glob("*/**/*") if path.is_file())
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}


class MemoryStore(dict):
    """Stands in for the cache where a test feeds one reader hundreds of inputs."""

    def put(self, key, kind, data):
        self[key] = kind, data


def codes(product, *arguments):
    return {one["path"]: one["code"] for one in product.json("doctor", *arguments, status=None)["diagnostics"]}


def zipped(files, prefix=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(prefix + name)
            mode = {Link: stat.S_IFLNK | 0o777, Script: stat.S_IFREG | 0o755}.get(type(content), stat.S_IFREG | 0o644)
            member.external_attr = mode << 16
            archive.writestr(
                member, content[0] if isinstance(content, Link | Script) else content, zipfile.ZIP_DEFLATED
            )
    return buffer.getvalue()
