"""Check SSH signatures with `ssh-keygen`, as git does, so that every key type and signers option works."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from dulwich.errors import ObjectFormatException
from dulwich.objects import SIGNATURE_SSH, Commit, Tag

from sources.errors import SourceError

_NEXT_STEP = "push a commit or tag that is signed with an allowed SSH key"


def check(parts: list[tuple[str, bytes]], allowed_signers: str) -> None:
    """Pass if the commit, or the tag that it was reached by, is signed by an allowed key."""
    problem = f"it is not signed: {_NEXT_STEP}"
    for label, data in parts:
        try:
            item = (Commit if label == "commit" else Tag).from_string(data)
            assert isinstance(item, Commit | Tag)
            # A signed tag vouches for its own name only; under another it would replay an old release.
            if isinstance(item, Tag) and label.encode() != b"refs/tags/" + item.name:
                continue
            payload, signature, kind = item.extract_signature()
            signed_at = time.localtime(item.commit_time if isinstance(item, Commit) else item.tag_time)
        except (ObjectFormatException, ValueError, OverflowError, OSError):
            problem = f"its signature or date cannot be read: {_NEXT_STEP}"
            continue
        if signature and kind != SIGNATURE_SSH:
            problem = f"its signature is not an SSH one: {_NEXT_STEP}"
        elif signature and not (problem := _fault(payload, signature, signed_at, allowed_signers)):
            return
    raise SourceError(problem)


def _fault(payload: bytes, signature: bytes, signed_at: time.struct_time, allowed_signers: str) -> str:
    # A key's lifetime is held against the date of signing, so a pinned release outlives its key.
    when = time.strftime("-Overify-time=%Y%m%d%H%M%S", signed_at)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "signature").write_bytes(signature)
        Path(folder, "signers").write_text(allowed_signers, "utf-8")

        def ask(*arguments: str) -> subprocess.CompletedProcess[bytes]:
            command = ["ssh-keygen", "-f", "signers", "-s", "signature", when, "-Y", *arguments]
            try:
                return subprocess.run(command, input=payload, capture_output=True, cwd=folder)
            except FileNotFoundError:
                raise SourceError("allowed_signers needs ssh-keygen: install OpenSSH's client") from None

        found = ask("find-principals")
        principals = found.stdout.decode("utf-8", "replace").splitlines()
        if any(ask("verify", "-n", "git", "-I", principal).returncode == 0 for principal in principals):
            return ""
    if line := re.search(rb"signers:(\d+): (?:invalid|bad)", found.stderr):
        return f"line {int(line[1])} of allowed_signers is malformed: write each key as NAME ssh-ed25519 AAAA..."
    return f"its signature is not by a key in allowed_signers, or not within that key's lifetime: {_NEXT_STEP}"
