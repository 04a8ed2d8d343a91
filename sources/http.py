"""HTTP for every adapter: credentials, redirects, trust, and errors that say what to do."""

import gzip
import hashlib
import itertools
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from email.utils import parsedate_to_datetime
from typing import IO

import httpx

from sources import credentials
from sources.access import Access
from sources.adapter import Adapter, Revision
from sources.credentials import scrub
from sources.errors import SourceError
from sources.hub import STALE_HEADER
from sources.limits import MIB, Limits, Meter
from sources.location import public, shares_credential
from sources.transport import Transport, advice

_MAX_REDIRECTS = 10
_MAX_RETRY_AFTER = 3600
_DENIED = (401, 403, 404)  # Forges answer 404 for a private repo.
_HOW_TO_SIGN_IN = (
    "set SKILLPACK_SOURCE_TOKEN, or token_env or token_file for this source in the config file, or use an SSH address"
)
_PLACE = "place"
Validators = tuple[tuple[str, str], ...]


class Session:
    """Requests on behalf of one source. Its credential goes to its own origin and nowhere else."""

    def __init__(
        self,
        address: str,
        access: Access,
        limits: Limits,
        progress: Callable[[str], None],
        *,
        git: bool = False,
        git_proxy: str | None = None,
    ) -> None:
        credentials.guard(address)
        self._address, self._access, self._progress, self._git = address, access, progress, git
        self._shown = public(address)
        self._received = Meter(limits, "download_size")
        self._limits = limits
        self._transport = Transport(access, git_proxy)
        self._headers = {"User-Agent": "git/skillpack" if git else "skillpack", "Accept-Encoding": "identity"}
        self._accepted: list[str] = []
        self._landing: httpx.URL | None = None
        self._tried: dict[str, None] = {}
        self.is_stale = False

    def close(self) -> None:
        self._transport.close()

    def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None, *, method: str = ""
    ) -> httpx.Response:
        """A 200 or 304 response whose body is still to be read. A relative `url` counts from where the first led."""
        with self._explained():
            target = self._landing.join(url) if self._landing else httpx.URL(url)
            method, refused = method or ("GET" if body is None else "POST"), set()
            for authorization in itertools.chain(self._accepted, self._authorizations()):
                if authorization in refused:
                    continue
                response = self._follow(method, target, {**self._headers, **headers}, body, authorization)
                sign_in = _is_sign_in_page(response, target)
                if response.status_code in (200, 304) and not sign_in:
                    self._accepted, self._landing = [authorization], self._landing or response.url
                    return response
                response.close()
                refused.add(authorization)
                if not (sign_in or response.status_code in _DENIED) or _retry_after(response):
                    break
            raise self._refusal(response, sign_in)

    def chunks(self, response: httpx.Response, *, raw: bool = False) -> Iterator[bytes]:
        with self._explained(), closing(response):
            for chunk in response.iter_raw() if raw else response.iter_bytes():
                before = self._received.total
                self._received.add(len(chunk))
                if before // MIB != self._received.total // MIB:
                    self._progress(f"received {self._received.total // MIB} MB")
                yield chunk

    def download(self, url: str, file: IO[bytes], validators: Validators = ()) -> Validators | None:
        """Write a file's own bytes and return its validators, or None where the given ones still hold."""
        conditions = dict(validators)
        place = conditions.pop(_PLACE, "")
        response = self.request(url, conditions)
        self.is_stale = STALE_HEADER in response.headers
        if response.status_code == 304 and conditions:
            response.close()
            if place == _place(response) and self._has_date(url, response, conditions.get("If-Modified-Since")):
                return None
            # A redirect such as `latest` now leads to another file, or an older one has been put back.
            return self.download(url, file)
        file.writelines(self.chunks(response, raw=True))
        if "gzip" in response.headers.get("content-encoding", "").lower():
            self._undo_encoding(file, is_gzip=httpx.URL(url).path.lower().endswith((".gz", ".tgz")))
        file.seek(0)
        return (*_validators(response.headers), (_PLACE, _place(response)))

    def _has_date(self, url: str, unchanged: httpx.Response, date: str | None) -> bool:
        """A 304 says only that the file is no newer than the date."""
        headers = unchanged.headers
        if date and "last-modified" not in headers:
            try:
                with closing(self.request(url, {}, method="HEAD")) as response:
                    headers = response.headers
            except SourceError as error:  # Not every host answers a HEAD.
                if error.retry_after:
                    raise
        return not date or date == headers.get("last-modified", date)

    def _undo_encoding(self, file: IO[bytes], *, is_gzip: bool) -> None:
        file.seek(0)
        meter = Meter(self._limits, "unpacked_size")
        try:
            with gzip.GzipFile(fileobj=file, mode="rb") as inner, tempfile.SpooledTemporaryFile(16 * MIB) as decoded:
                # Some hosts merely label a .tar.gz as encoded; others really compress it again.
                if is_gzip and inner.peek(2)[:2] != b"\x1f\x8b":
                    return
                while chunk := inner.read(MIB):
                    meter.add(decoded.write(chunk))
                for stream in (decoded, file):
                    stream.seek(0)
                shutil.copyfileobj(decoded, file)
                file.truncate()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise SourceError(f"{self._shown} sent a broken gzip encoding: the next sync tries again") from None

    def _authorizations(self) -> Iterator[str]:
        for credential in credentials.in_order(self._address, self._access):
            if credential is None:
                yield ""
            else:
                self._tried[credential.origin] = None
                yield from credential.headers(basic_first=self._git)

    def _follow(
        self, method: str, url: httpx.URL, headers: dict[str, str], body: bytes | None, secret: str
    ) -> httpx.Response:
        home = httpx.URL(self._address)
        previous = self._landing or home
        for _ in range(_MAX_REDIRECTS):
            if url.scheme not in ("https", previous.scheme):
                raise SourceError(
                    f"{self._shown} leads from {previous.scheme}: to {scrub(url.scheme)}:, which is never followed: "
                    "have its owner publish an https address"
                )
            at_home = shares_credential(str(home), str(url))
            sent = {**headers, "Authorization": secret} if secret and at_home else headers
            request = httpx.Request(method, url.copy_with(userinfo=b""), headers=sent, content=body)
            response = self._transport.send(request)
            if not response.has_redirect_location:
                return response
            response.close()
            previous, url = url, url.join(response.headers["location"])
        raise SourceError(f"{self._shown} redirects in a circle, as a sign-in page might: {_HOW_TO_SIGN_IN}")

    def _refusal(self, response: httpx.Response, sign_in: bool) -> SourceError:
        status, wait = response.status_code, _retry_after(response)
        who, denied = self._shown, sign_in or status in _DENIED
        if response.url.netloc != httpx.URL(self._address).netloc:
            who += f" leads to {scrub(response.url.netloc.decode())}, which gets no credential and"
        if status == 407:
            step = "put the proxy's user and password in its address"
        elif wait:
            step = f"the host asks for a pause of {wait:.0f} s, and the next sync waits that long"
        elif denied and self._tried:
            step = f"check the address, and that the credential from {' or '.join(self._tried)} may read it"
        elif denied:
            step = f"check the address; if it is private and needs authentication, {_HOW_TO_SIGN_IN}"
        elif status < 500 and status != 429:
            step = "check the address"
        else:
            step = "the host is in trouble, and the next sync tries again"
        answer = "with a login page" if sign_in else f"HTTP {status} {httpx.codes.get_reason_phrase(status)}"
        return SourceError(f"{who} answered {answer}: {step}", wait)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError, ValueError) as error:
            raise SourceError(f"cannot fetch {self._shown} ({scrub(str(error))}): {advice(error)}") from None


@contextmanager
def downloaded(adapter: Adapter, previous: Revision | None) -> Iterator[tuple[Session, IO[bytes], Validators | None]]:
    """The file at an adapter's address. With no validators, it is empty: `previous` is still current."""
    address = adapter.location.address
    session = Session(address, adapter.access, adapter.limits, adapter.progress)
    with closing(session), adapter.temporary_file() as file:
        validators = session.download(address, file, previous.validators if previous else ())
        if session.is_stale:
            adapter.warning = f"{adapter.location.url} is a hub's, and a source of that hub is failing: see its /status"
        yield session, file, validators


def _is_sign_in_page(response: httpx.Response, asked: httpx.URL) -> bool:
    """Some hosts ask for a credential with a redirect to a page, and Azure with a page of status 203."""
    elsewhere = response.url.path.rpartition("/")[2] != asked.path.rpartition("/")[2]
    is_page = response.headers.get("content-type", "").startswith("text/html")
    return is_page and (response.status_code == 203 or (response.status_code == 200 and elsewhere))


def web_page(url: str, expected: str) -> SourceError:
    return SourceError(
        f"{url} answered with a web page, not {expected}. If that is a login page, {_HOW_TO_SIGN_IN}; "
        "otherwise check the address (git+ or archive+ before it settles its kind)"
    )


def _place(response: httpx.Response) -> str:
    """Which file answered. A signed query differs each time, and even a path may hold a secret."""
    return hashlib.sha256(public(str(response.url)).encode()).hexdigest()[:16]


def _validators(headers: httpx.Headers) -> Validators:
    if (etag := headers.get("etag")) and etag.isascii():
        return (("If-None-Match", etag),)
    # A date counts whole seconds, so it cannot vouch for a file that changed in the second in which it was served.
    modified = headers.get("last-modified")
    return (
        (("If-Modified-Since", modified),)
        if modified and modified.isascii() and modified != headers.get("date")
        else ()
    )


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("retry-after", "").strip()
    try:
        seconds = int(value) if value.isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _MAX_RETRY_AFTER)
