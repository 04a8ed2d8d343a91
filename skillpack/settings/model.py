"""Settings, once read. These are named tuples because a stdio client is waiting while they are imported."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from skillpack.formats.reading import Reading
from skillpack.hashing import fingerprint
from sources.access import Access
from sources.limits import Limits
from sources.location import Location


class Pin(NamedTuple):
    revision: str
    digest: str
    """Of the content. Empty while a new pin is being made."""


class Scripts(NamedTuple):
    """What a source's scripts may do, where they may run at all."""

    sandboxed: bool = True
    network: bool = False
    env: tuple[str, ...] = ()
    python: str = ""
    timeout: float = 30
    memory: int = 512 << 20


class Source(NamedTuple):
    name: str
    location: Location
    access: Access = Access()
    reading: Reading = Reading()
    groups: tuple[str, ...] = ()
    optional: bool = False
    gate: bool = False
    allowed_signers: str | None = None
    """The file's content."""
    max_stale: float = 0
    poll: float | None = None
    scripts: Scripts | None = None
    embedded: bool = False
    pin: Pin | None = None
    problem: str = ""
    """Why the lock file keeps this source from being served."""

    @property
    def origin(self) -> str:
        """Stands for what is followed."""
        return fingerprint(self.name, self.location.identity, self.location.ref)[:16]

    @property
    def key(self) -> str:
        """Stands for what is followed and for every setting that decides what of it may be served."""
        return fingerprint(self.origin, self.reading, self.gate, self.allowed_signers)[:16]


class Retention(NamedTuple):
    keep: int = 20
    max_age: float = 90 * 86400


class Token(NamedTuple):
    name: str
    token_env: str
    groups: tuple[str, ...] = ()
    admin: bool = False


class Oidc(NamedTuple):
    issuer: str
    audience: str
    groups_claim: str = "groups"
    admin_groups: tuple[str, ...] = ()
    resource: str = ""
    """This server's own /mcp address, where a proxy hides it."""
    scopes: tuple[str, ...] = ()
    """What clients are told to ask for."""
    required_scopes: tuple[str, ...] = ()
    """What a token must carry. Some issuers write a scope there under another name."""


class Auth(NamedTuple):
    tokens: tuple[Token, ...] = ()
    oidc: Oidc | None = None

    @property
    def enabled(self) -> bool:
        return bool(self.tokens or self.oidc)

    def admission(self, caller: str) -> object:
        """The setting that lets the caller of that name in."""
        return next((token.token_env for token in self.tokens if token.name == caller), (self.oidc, self.enabled))


class Settings(NamedTuple):
    key: str
    """Stands for the configuration, which has its own snapshots and history in the cache."""
    cache_dir: str
    sources: tuple[Source, ...]
    config_path: str = ""
    lock_path: str = ""
    """Empty unless the sources come from the config file."""
    files: tuple[str, ...] = ()
    """Those that the settings were read from."""
    poll: float = 60
    timeout: float = 120
    offline: bool = False
    mode: str = "tolerant"
    limits: Limits = Limits()
    history: Retention = Retention()
    catalog_budget: int = 4000
    directories: bool = True
    auth: Auth = Auth()
    skill_tools: str = ""
    upstreams: Mapping[str, Mapping[str, Any]] = MappingProxyType({})
