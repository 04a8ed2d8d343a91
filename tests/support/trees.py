"""Files, as a test describes them."""

import io
import os
import tarfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

SHARED_CORPUS = Path(os.environ.get("SKILLPACK_CORPUS", Path(__file__).parents[3] / "shared" / "corpus"))
needs_corpus = pytest.mark.skipif(not (SHARED_CORPUS / "repos.tar.xz").exists(), reason="no corpus of real repos")


class Link(NamedTuple):
    target: str


class Script(NamedTuple):
    text: str


def skill(name, body="Follow these steps.", description=None, extra=""):
    return f"---\nname: {name}\ndescription: {description or f'Helps with {name}.'}\n{extra}---\n{body}\n"


def skills(*names, under="skills"):
    return {f"{under}/{name}/SKILL.md": skill(name) for name in names}


def write(root, files, age=10):
    """Each value is text, bytes, a Link, a Script, or None to delete the file."""
    root = Path(root)
    root.mkdir(parents=True, exist_ok=True)
    settled = time.time() - age  # Spares each test the wait for a fresh file to settle.
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None or path.is_symlink():
            path.unlink()
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif content is not None:
            data = content.text if isinstance(content, Script) else content
            path.write_bytes(data if isinstance(data, bytes) else data.encode())
            path.chmod(0o755 if isinstance(content, Script) else 0o644)
            os.utime(path, (settled, settled))
    return root


def tarball(files, prefix="", mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(prefix + name)
            if isinstance(content, Link):
                member.type, member.linkname, content = tarfile.SYMTYPE, content.target, b""
            elif isinstance(content, Script):
                member.mode, content = 0o755, content.text
            data = content if isinstance(content, bytes) else content.encode()
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def unpack_corpus(into):
    with tarfile.open(SHARED_CORPUS / "repos.tar.xz") as tar:
        tar.extractall(into, filter="tar")
    return Path(into)
