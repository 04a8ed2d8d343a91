"""Check SSH signatures with `ssh-keygen`, as git does, so that every key type and signers option works."""

import subprocess
import tempfile
from pathlib import Path

from dulwich.objects import Commit, Tag

from sources.errors import SourceError


def check(parts: list[tuple[str, bytes]], allowed_signers: str) -> None:
    """Pass if the commit, or the tag that it was reached by, is signed by an allowed key."""
    signed = False
    for label, data in parts:
        item = (Commit if label == "commit" else Tag).from_string(data)
        assert isinstance(item, Commit | Tag)
        # A signed tag vouches for its own name only; under another it would replay an old release.
        if isinstance(item, Tag) and label.encode() != b"refs/tags/" + item.name:
            continue
        payload, signature, _ = item.extract_signature()
        if signature and _verifies(payload, signature, allowed_signers):
            return
        signed = signed or bool(signature)
    state = "its signature is not by a key in allowed_signers" if signed else "it is not signed"
    raise SourceError(f"{state}: push a commit or tag that is signed with an allowed SSH key")


def _verifies(payload: bytes, signature: bytes, allowed_signers: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "signature").write_bytes(signature)
        Path(folder, "signers").write_text(allowed_signers, "utf-8")

        def ask(*arguments: str) -> subprocess.CompletedProcess[bytes]:
            command = ["ssh-keygen", "-f", "signers", "-s", "signature", "-Y", *arguments]
            try:
                return subprocess.run(command, input=payload, capture_output=True, cwd=folder)
            except FileNotFoundError:
                raise SourceError("allowed_signers needs ssh-keygen: install OpenSSH's client") from None

        principals = ask("find-principals").stdout.decode().splitlines()
        return any(ask("verify", "-n", "git", "-I", principal).returncode == 0 for principal in principals)
