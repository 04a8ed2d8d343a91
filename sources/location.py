"""Read `LOCATION[#REF[:PATH]]` as people type and paste it."""

import os
import re
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from sources import userinfo
from sources.errors import SourceError

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".tar.xz", ".tar.bz2", ".zip")
_INDEX_SUFFIX = "/.well-known/agent-skills/index.json"
_SCP = r"(?:[\w.+-]+@[\w.-]+|[\w-]+(?:\.[\w-]+)+):(?!//)"
_MISTYPED_URL = r"(?i)https?(:|//)|.*://"
_BAD_AUTHORITY = "a source's URL has a malformed host or port: check it, and percent-encode / # ? and @ in a password"
_FORGE_PAGES = (
    r"(/.+?)/-/(tree|blob)/(.+)",
    r"(/[^/]+/.+?)/(tree|blob|src/branch|src/tag|src/commit)/(.+)",
    r"(/[^/]+)/(tree|blob)/(.+)",
)
_REF_SPACES = {"heads": "refs/heads/", "src/branch": "refs/heads/", "tags": "refs/tags/", "src/tag": "refs/tags/"}


class Location(NamedTuple):
    kind: str
    address: str
    """May hold credentials. Show `url`."""
    ref: str = ""
    path: str = ""
    pasted: bool = False
    """`ref` is a forge page's REF/PATH, which only the remote's list of refs can split."""

    @property
    def url(self) -> str:
        return public(self.address) if self.is_http else self.address

    @property
    def is_http(self) -> bool:
        return self.address.startswith(("http://", "https://"))

    @property
    def is_remote(self) -> bool:
        return self.kind != "folder" and not os.path.isabs(self.address) and not self.address.startswith("file:")

    @property
    def is_fixed(self) -> bool:
        """Whether the ref can only ever mean one revision."""
        return is_commit_id(self.ref) or self.ref.startswith("sha256=")

    @property
    def identity(self) -> str:
        """What decides the content, apart from the ref. It may hold a token, so only its hash is ever stored."""
        query = urlsplit(self.address).query if self.is_http else ""
        return "\n".join((self.kind, self.url, query, self.ref if self.pasted else self.path))

    @property
    def name(self) -> str:
        """The repo's, archive's or folder's own name."""
        if self.kind == "index" or self.url.endswith("/snapshot.tar.gz"):
            return urlsplit(self.url).hostname or "hub"
        tail = re.sub(r"(/-)?/archive/.+", "", self.url) if self.kind == "archive" and self.is_http else self.url
        last = re.split(r"[/\\:]", re.sub(r"/\.git$", "", tail).rstrip("/\\"))[-1]
        return unquote(re.sub(r"(?i)\.(git|tgz|zip|tar(\.\w+)?)$", "", last))

    def __repr__(self) -> str:
        fragment = self.ref + (f":{self.path}" if self.path else "")
        return self.url + (f"#{fragment}" if fragment else "")


def public(address: str) -> str:
    """An http(s) address less the parts where credentials travel."""
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def origin(url: SplitResult) -> tuple[str, str, int | None]:
    return url.scheme, url.hostname or "", url.port or {"http": 80, "https": 443}.get(url.scheme)


def shares_credential(home: str, other: str) -> bool:
    """Whether what was meant for one address may go to another: to the same origin, or on from its HTTP to HTTPS."""
    before, after = origin(urlsplit(home)), origin(urlsplit(other))
    return before == after or (before, after) == (("http", before[1], 80), ("https", before[1], 443))


def is_commit_id(ref: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}", ref) is not None


def parse(text: str, *, base: str = "", ref: str = "", path: str = "") -> Location:
    """`ref` and `path` come from a config file, and relative paths count from `base`."""
    text = text.strip()
    if not text.partition("#")[0]:
        raise SourceError("a source is empty: give a URL or a folder's path")
    _check_text(text + ref + path)
    if os.path.exists(_on_disk(text, base)):
        found, fragment = _from_disk(_on_disk(text, base), ""), ""
    else:
        address, _, fragment = text.partition("#")
        if "@" in text and userinfo.may_be_split(text) and not os.path.exists(_on_disk(address, base)):
            raise SourceError(
                "a source has an '@' that may end a password: start a URL with https://, percent-encode / # ? and @ "
                "in a password, and write an '@' after the host as %40. Start a folder's path with ./"
            )
        found = _classify(address, base)
        fragment = fragment.replace("%40", "@")
        _check_text(found.address + found.ref + found.path)  # These may have been percent-decoded.
    typed_ref, _, typed_path = fragment.partition(":")
    if found.pasted and re.fullmatch(r"readme.*|L\d+(-L?\d+)?", fragment):
        typed_ref = ""
    if found.pasted and (ref or path or typed_ref or typed_path):
        raise SourceError(f"{found.url} is pasted with its ref and path: give the repo's own address to set others")
    if (ref and typed_ref) or (path and typed_path):
        raise SourceError(f"{found.url} has its ref or path twice: keep the one after '#' or the setting")
    ref = _checked_ref(found, ref or typed_ref or found.ref)
    head, _, rest = ref.partition("/")
    if found.pasted:
        rest = _checked_path(rest)
        if is_commit_id(head):
            return Location("git", found.address, head.lower(), rest)
    return found._replace(ref=ref, path=_checked_path(path or typed_path or found.path))


def _check_text(text: str) -> None:
    if not text.isprintable() and re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise SourceError("a source holds a control character, or is not UTF-8: retype it, or rename its folder")


def _classify(address: str, base: str) -> Location:
    forced = ""
    if match := re.match(r"(git|archive)\+(.+)", address):
        forced, address = match.groups()
    if address.startswith("github:"):
        if not re.fullmatch(r"github:[\w.-]+/[\w.-]+/?", address):
            raise SourceError("write a GitHub source as github:ORG/REPO, or github:ORG/REPO#REF:PATH")
        return Location("git", "https://github.com/" + address[7:].rstrip("/"))
    if match := re.match(r"([A-Za-z][\w+.-]+)://", address):
        return _from_url(match[1].lower() + address[match.end(1) :], forced)
    if not os.path.exists(_on_disk(address, base)):
        if re.match(_SCP, address):
            return _over_ssh(address, forced)
        if re.match(_MISTYPED_URL, address) and not os.path.isabs(address):
            raise SourceError("a source looks like a mistyped URL: start it with https:// or ssh://")
        if forced == "git" and re.match(r"[\w-]{2,}:", address):  # A name from ~/.ssh/config or insteadOf.
            return _over_ssh(address, forced)
    return _from_disk(_on_disk(address, base), forced)


def _over_ssh(address: str, forced: str) -> Location:
    if forced == "archive" or address.removeprefix("ssh://").startswith("-"):
        raise SourceError("an SSH source is a git repo: write it as git@host:org/repo or ssh://git@host/org/repo")
    return Location("git", address)


def _on_disk(path: str, base: str) -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def _from_disk(path: str, forced: str) -> Location:
    is_archive = path.lower().endswith(ARCHIVE_SUFFIXES) and not os.path.isdir(path)
    return Location(forced or ("archive" if is_archive else "folder"), path)


def _from_url(address: str, forced: str) -> Location:
    parts = _split(address)
    is_archive = parts.path.lower().endswith(ARCHIVE_SUFFIXES)
    if parts.scheme == "file":
        path = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(parts.path))
        return _from_disk(os.path.abspath(path), forced or ("archive" if is_archive else "git"))
    if parts.scheme == "ssh":
        if parts.password:
            raise SourceError("an ssh:// source takes no password: load a key into your SSH agent")
        return _over_ssh(address, forced)
    if forced == "archive" or (is_archive and not forced):
        return Location("archive", address)
    if parts.path.endswith(_INDEX_SUFFIX) and not forced:
        return Location("index", address)
    return _from_forge(parts, plain=bool(forced) or parts.path.rstrip("/").endswith(".git"))


def _split(address: str) -> SplitResult:
    # The address is never quoted back: where it is malformed, nobody can tell which part is the password.
    try:
        parts = urlsplit(address)
        _ = parts.port
    except ValueError:
        raise SourceError(_BAD_AUTHORITY) from None
    if parts.scheme not in ("http", "https", "ssh", "file"):
        raise SourceError(f"{parts.scheme}:// is not supported: use https://, ssh:// or file://")
    if parts.scheme == "file" and parts.netloc not in ("", "localhost"):
        raise SourceError("a file:// source needs an absolute path: write file:///path/to/repo")
    if parts.scheme != "file" and not re.fullmatch(r"[\w:][\w.:-]*", parts.hostname or ""):
        raise SourceError("a source's URL has no valid host: write it as https://host/org/repo")
    return parts


def _from_forge(parts: SplitResult, *, plain: bool) -> Location:
    host, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    if "/_git/" in path:
        query = {key: values[0] for key, values in parse_qs(parts.query).items()}
        version = query.get("version", "")
        prefix = {"GB": "refs/heads/", "GT": "refs/tags/"}.get(version[:2], "")
        return Location("git", host + path, prefix + version[2:], query.get("path", ""))
    pages = (r"(/[^/]+/[^/]+)/(src)/(.+)",) if parts.hostname == "bitbucket.org" else _FORGE_PAGES
    for page in () if plain else pages:
        if match := re.fullmatch(page, path):
            rest = match[3].rpartition("/")[0] if match[2] == "blob" else match[3]
            said = parse_qs(parts.query).get("ref_type", [match[2]])[0]  # GitLab and Gitea say which kind of ref it is.
            return Location("git", host + match[1], _REF_SPACES.get(said, "") + unquote(rest), pasted=True)
    return Location("git", host + path)


def _checked_ref(location: Location, ref: str) -> str:
    if not ref:
        return ref
    if location.kind == "archive":
        if not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", ref):
            raise SourceError(f"{location.url} is an archive: pin it with #sha256=64-HEX-DIGITS, or use #:PATH")
        return ref.lower()
    if location.kind != "git":
        raise SourceError(
            f"{location.url} is a {location.kind}, which has no refs: use #:PATH for a part of it, "
            "or file:// before a local git repo"
        )
    return ref.lower() if is_commit_id(ref) else ref


def _checked_path(path: str) -> str:
    segments = [segment for segment in re.split(r"[/\\]", path) if segment not in ("", ".")]
    if ".." in segments:
        raise SourceError(f"the path {path!r} leaves its source: write it without '..'")
    return "/".join(segments)
