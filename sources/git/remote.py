"""Talk to a repo over HTTP, over SSH or on disk."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from types import SimpleNamespace
from typing import Any, Protocol

from dulwich.client import AbstractHttpGitClient, GitClient
from dulwich.errors import GitProtocolError, HangupException, NotGitRepository

from sources import location
from sources.adapter import Adapter
from sources.credentials import scrub
from sources.errors import SourceError
from sources.git import ssh
from sources.git.config import UserConfig
from sources.git.pack import inflate
from sources.limits import Meter

_MALFORMED = (AssertionError, ValueError, LookupError, TypeError)
"""What dulwich raises on an answer that is not git's."""


class Remote(Protocol):
    sends_blobs: bool
    """Whether a commit comes with its blobs when they are asked for."""
    lost_blobs: bool
    """Whether blobs were left out for their size, by a host that cannot be asked for one alone."""

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        """Object ids by ref name. What an annotated tag points to stands under `NAME^{}`."""

    def fetch(self, wants: Sequence[str], *, have: str = "", commit: bool = False, blobs: bool = True) -> None:
        """Store objects: a `commit` or tag with its trees, less what `have` holds, or else just the named blobs."""


class UnavailableError(SourceError):
    """The host is there, but would not give what was asked for."""


def unsupported_ids() -> SourceError:
    return SourceError("the repo uses SHA-256 object ids, which are not supported: serve an archive of it")


@contextmanager
def connect(adapter: Adapter) -> Iterator[Remote]:
    config = UserConfig()
    address, access = adapter.location.address, adapter.access
    if (rewritten := config.rewrite(address)) != address:
        try:
            before, address = address, location.parse(f"git+{rewritten}").address
        except SourceError as error:
            raise SourceError(f"an insteadOf in your git settings rewrites the address, and then {error}") from None
        if not location.shares_credential(before, address):
            access = access._replace(token_env="", token_file="", username="")
    if os.path.isabs(address):
        from sources.git.local import LocalRemote

        with closing(LocalRemote(address, adapter)) as local:
            yield local
    elif address.startswith(("http://", "https://")):
        from sources.http import Session

        ca_file = access.ca_file or os.environ.get("GIT_SSL_CAINFO") or config.get("http", "sslCAInfo", address)
        access, proxy = access._replace(ca_file=os.path.expanduser(ca_file or "")), config.get("http", "proxy", address)
        with closing(Session(address, access, adapter.limits, adapter.progress, git=True, git_proxy=proxy)) as session:
            # Dulwich joins the path to the address as a link, where one that starts with `//` names another host.
            yield _PackRemote(_HttpClient(location.public(address), session), "", adapter, "check the address")
    else:
        advice = "check the address, that the host is in known_hosts, and that your SSH agent or config has the key"
        yield _PackRemote(*ssh.client_and_path(address, config), adapter, advice)


class _HttpClient(AbstractHttpGitClient):
    """Dulwich's protocol over our session, so that git and archives share one policy for credentials and redirects."""

    def __init__(self, url: str, session: Any) -> None:
        super().__init__(url, quiet=True)
        self._url, self._session = url, session

    def _http_request(
        self, url: str, headers: dict[str, str] | None = None, data: Any = None, raise_for_status: bool = True
    ) -> tuple[Any, Callable[[int], bytes]]:
        from sources.http import web_page

        response = self._session.request(url, {**(headers or {}), "Pragma": "no-cache"}, data)
        content_type = response.headers.get("content-type", "")
        if not content_type.startswith("application/x-git-"):
            response.close()
            if content_type.startswith(("text/plain", "application/octet-stream")):
                raise SourceError(
                    f"{self._url} answered with a plain file, not git's smart protocol: serve the repo with "
                    "git http-backend, or write archive+ before the address of an archive"
                )
            raise web_page(self._url, "a git repository")
        moved = str(response.url) if str(response.url) != url else ""
        reply = SimpleNamespace(content_type=content_type, redirect_location=moved, close=response.close)
        return reply, io.BufferedReader(_Stream(self._session.chunks(response))).read


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Haves:
    """Tells the host that we hold one commit and none of its history."""

    def __init__(self, commit: str) -> None:
        self.shallow = {commit.encode()} if commit else set()
        self._untold = list(self.shallow)

    def __next__(self) -> bytes | None:
        return self._untold.pop() if self._untold else None

    def ack(self, commit: bytes) -> None: ...

    def nak(self) -> None: ...


class _PackRemote:
    sends_blobs, lost_blobs = True, False

    def __init__(self, client: GitClient, path: str, adapter: Adapter, advice: str) -> None:
        self._client: Any = client
        self._path, self._adapter, self._advice = path, adapter, advice
        self._received = Meter(adapter.limits, "download_size")

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        with self._explained(self._advice):
            result = self._client.get_refs(self._path, ref_prefix=[prefix.encode() for prefix in prefixes])
        if result.object_format not in (None, "sha1"):
            raise unsupported_ids()
        refs = {name.decode("utf-8", "replace"): key.decode("latin-1") for name, key in result.refs.items() if key}
        return {name: key for name, key in refs.items() if location.is_commit_id(key)}

    def fetch(self, wants: Sequence[str], *, have: str = "", commit: bool = False, blobs: bool = True) -> None:
        with self._adapter.temporary_file() as file:

            def write(data: bytes) -> int:
                self._received.add(len(data))
                return file.write(data)

            with self._explained(
                "the transfer broke off, and the next sync tries again", refused=lambda: not file.tell()
            ):
                self._client.fetch_pack(
                    self._path,
                    lambda refs, depth=None: [want.encode() for want in wants],
                    _Haves(have),
                    write,
                    depth=1 if commit else None,
                    ref_prefix=[b"HEAD"],
                    filter_spec=None if blobs else b"blob:none",
                )
            if not file.tell():
                raise UnavailableError(f"{self._adapter.location.url} sent nothing: the next sync tries again")
            self._adapter.progress("unpacking")
            left_out = inflate(file, self._adapter.objects, self._adapter.limits)
            self.lost_blobs = left_out and self._client.protocol_version != 2

    @contextmanager
    def _explained(self, advice: str, refused: Callable[[], bool] = lambda: False) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, PermissionError) as error:
            raise SourceError(
                f"cannot run {error.filename} ({error.strerror}): install OpenSSH's client, or use an https address"
            ) from None
        except (GitProtocolError, NotGitRepository, ConnectionError, *_MALFORMED) as error:
            said = b" ".join(error.stderr_lines or ()) if isinstance(error, HangupException) else b""
            cause = scrub(said.decode("utf-8", "replace") or str(error))
            kind = UnavailableError if refused() else SourceError
            raise kind(f"cannot fetch {self._adapter.location.url} ({cause}): {advice}") from None
