"""Where the server listens, and which settings are safe there."""

import ipaddress
import os
import re
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from skillpack.errors import UsageError
from skillpack.settings.load import API_KEY
from skillpack.settings.model import Auth, Settings

COOKIE_SECRET = "SKILLPACK_COOKIE_SECRET"
_SHORTEST_SECRET = 32


class Listening(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8080
    allowed_hosts: tuple[str, ...] = ()
    public: bool = False
    stateless: bool = False
    max_request_size: int = 1 << 20
    max_sessions: int = 10_000
    max_streams: int = 10_000

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def is_private(self) -> bool:
        """Whether only this machine's own users can reach it."""
        return self.on_loopback and not self.allowed_hosts


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_protected(address: str) -> bool:
    """Whether nobody on the network can change what is fetched from it."""
    url = urlsplit(address)
    return url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname or ""))


def cookie_secret() -> bytes:
    return os.fsencode(os.environ.get(COOKIE_SECRET, "").strip())


def check(settings: Settings, listening: Listening, in_force: Settings | None = None) -> None:
    """Refuse settings that would show more over HTTP than their author can have meant."""
    if settings.auth.enabled:
        _check_auth(settings.auth)
        return
    protect = f"Set {API_KEY}, or add `auth` to the config file"
    if in_force and in_force.auth.enabled:
        raise UsageError("this edit would turn access control off. Restart the server if you mean that.")
    if grouped := next((source for source in settings.sources if source.groups), None):
        raise UsageError(
            f"the source {grouped.name} has groups, but no caller can prove any. Add `auth` to the config."
        )
    if grouped_upstream := next((name for name, entry in settings.upstreams.items() if entry.get("groups")), None):
        raise UsageError(f"the upstream {grouped_upstream} has groups, but no caller can prove any. {protect}.")
    if listening.is_private:
        return
    where = "behind a proxy" if listening.on_loopback else "beyond loopback"
    if settings.upstreams or any(source.scripts for source in settings.sources):
        raise UsageError(f"refusing to offer scripts or upstreams {where} with no access control. {protect}.")
    fetched = any(source.location.is_remote for source in settings.sources)
    if fetched and not listening.public:
        raise UsageError(
            f"refusing to serve a remote source {where} with no access control. "
            f"{protect}; or pass --public to let anyone read it."
        )


def _check_auth(auth: Auth) -> None:
    names = [token.name for token in auth.tokens]
    for token in auth.tokens:
        if not os.environ.get(token.token_env, "").strip():
            raise UsageError(f"the variable {token.token_env}, which holds a token, is unset or empty. Set it.")
        if names.count(token.name) > 1:  # Sessions and logs tell callers apart by name.
            raise UsageError(f"{API_KEY} has the name {token.name!r}. Rename the token of that name in the config.")
    if auth.oidc:
        from pydantic import AnyHttpUrl

        for key, address in (("issuer", auth.oidc.issuer), ("resource", auth.oidc.resource or auth.oidc.issuer)):
            try:
                AnyHttpUrl(address)
                urlsplit(address)
            except ValueError:
                raise UsageError(f"auth.oidc.{key} is not a valid address. Correct it.") from None
            if re.search(r"[?#]|^[^/]*//[^/]*@", address):
                raise UsageError(f"auth.oidc.{key} has a query, a fragment or a user name. Remove that part.")
        if not is_protected(auth.oidc.issuer):
            raise UsageError("auth.oidc.issuer is plain http, so its keys could be forged. Give its https address.")
        if 0 < len(cookie_secret()) < _SHORTEST_SECRET:
            raise UsageError(f"{COOKIE_SECRET} is short enough to guess. Set it from: openssl rand -hex 32")


def bind(listening: Listening) -> socket.socket:
    host, port = listening.host, listening.port
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while ")[0] if error.errno and error.errno > 0 else "no such host"
        raise UsageError(f"cannot listen on {host}:{port} ({cause}). Choose another address with --addr.") from None
