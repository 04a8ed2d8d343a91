"""Find the credential for one host, and keep every secret out of messages."""

import base64
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from sources import netrc
from sources.access import Access
from sources.errors import SourceError
from sources.location import public

FORGE_VARIABLES = {"github.com": ("GITHUB_TOKEN", "GH_TOKEN"), "gitlab.com": ("GITLAB_TOKEN",)}
_secrets: set[str] = set()


class Credential(NamedTuple):
    origin: str
    """Where it came from, in words fit for a message."""
    username: str
    secret: str

    def headers(self, *, basic_first: bool) -> list[str]:
        """Values for Authorization, in the order to try them: hosts differ in how they want a bare token."""
        if not re.fullmatch(r"[^\x00-\x1f\x7f]*", self.secret):
            raise SourceError(f"{self.origin} holds more than one line: keep only the token in it")
        encoded = base64.b64encode(f"{self.username or 'x-access-token'}:{self.secret}".encode()).decode()
        _secrets.update((self.secret, quote(self.secret, safe=""), encoded))
        if self.username or not self.secret.isascii():
            return [f"Basic {encoded}"]
        headers = [f"Basic {encoded}", f"Bearer {self.secret}"]
        return headers if basic_first else headers[::-1]

    def __repr__(self) -> str:
        return self.origin


def in_order(address: str, access: Access) -> Iterator[Credential | None]:
    """What to try for a source, each looked up only when the last was refused. None stands for no credential."""
    url = urlsplit(address)
    if given := _own(url, access):
        yield given
    if url.username and not url.password:  # Either a token or a mere user name, as in Azure's addresses.
        yield Credential("the token in the URL", unquote(url.username), "")
    if not given:  # What the operator gave is never replaced by a wider credential of the user's.
        yield from _forge_tokens(url)
        yield None
        yield from _stored(url, access.username or unquote(url.username or ""))


def _own(url: SplitResult, access: Access) -> Credential | None:
    username = access.username or unquote(url.username or "")
    if access.token_env:
        if not (token := os.environ.get(access.token_env, "").strip()):
            raise SourceError(
                f"the variable {access.token_env} is unset or empty: set it, and have your MCP client forward it"
            )
        return Credential(f"${access.token_env}", username, token)
    if access.token_file:
        try:
            token = Path(access.token_file).read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise SourceError(f"cannot read token_file {access.token_file} ({cause}): correct it") from None
        if not token:
            raise SourceError(f"token_file {access.token_file} is empty: write the token to it")
        return Credential(access.token_file, username, token)
    if url.password:
        return Credential("the password in the URL", unquote(url.username or ""), unquote(url.password))
    return None


def _forge_tokens(url: SplitResult) -> Iterator[Credential]:
    if url.scheme == "https" and url.port in (None, 443):
        for variable in FORGE_VARIABLES.get(url.hostname or "", ()):
            if token := os.environ.get(variable, "").strip():
                yield Credential(f"${variable}", "", token)


def _stored(url: SplitResult, username: str) -> Iterator[Credential]:
    """Credentials that the user keeps for this host."""
    if from_helper := _ask_git(url, username):
        yield from_helper
    for login, password in netrc.accounts(url.hostname or ""):
        yield Credential(".netrc", login, password)


def _ask_git(url: SplitResult, username: str) -> Credential | None:
    if not (git := shutil.which("git")):
        return None
    # Given as a URL, the parts are decoded and checked by git, just as when it asks for itself.
    user = f"{quote(username, safe='')}@" if username else ""
    question = f"url={public(url.geturl()).replace('://', f'://{user}', 1)}\n"
    silent = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    result = subprocess.run(
        [git, "-c", "core.askPass=", "-c", "credential.interactive=false", "credential", "fill"],
        input=question + "\n",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | silent,
        cwd=os.path.abspath(os.sep),  # The project that the server was started in has no say.
    )
    answer = dict(line.partition("=")[::2] for line in result.stdout.split("\n"))
    if result.returncode or "password" not in answer:
        return None
    return Credential("the git credential helper", answer.get("username", ""), answer["password"])


def guard(address: str) -> None:
    """Treat an address's password or lone token, and its query values, as secrets from now on."""
    url = urlsplit(address)
    secret = url.password if url.password not in (None, "", "x-oauth-basic") else url.username
    _secrets.update((secret or "", unquote(secret or ""), url.query))
    _secrets.update(value for _, value in parse_qsl(url.query))


def scrub(text: str) -> str:
    """Text from a host or a library, made fit to show: one line, with no secret that this process has handled."""
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= 6:  # Anything shorter is a word, such as a branch in a query.
            text = text.replace(secret, "***")
    text = re.sub(r"(https?://)[^/\s]*@|\[Errno -?\d+\] ", r"\1", text)
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()[:400]
