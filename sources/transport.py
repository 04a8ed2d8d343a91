"""How a request leaves this machine: through which proxy, and trusting whom."""

import os
import ssl
import threading
from urllib.request import getproxies, proxy_bypass

import httpx
import truststore

from sources import credentials
from sources.access import Access
from sources.errors import SourceError


class Transport:
    """Picks the proxy for each address. httpx would fail outright on a proxy variable that the request never needs."""

    def __init__(self, access: Access, git_proxy: str | None = None) -> None:
        """`git_proxy` stands in for the system's proxy; an empty one turns that off."""
        self._proxy, self._git_proxy = access.proxy, git_proxy
        self._context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._routes: dict[str, httpx.HTTPTransport] = {}
        self._lock = threading.Lock()
        if ca_file := access.ca_file or os.environ.get("GIT_SSL_CAINFO"):
            try:
                self._context.load_verify_locations(ca_file)
            except OSError as error:
                raise SourceError(f"cannot load the CA file {ca_file} ({error.strerror}): give a PEM file") from None

    def send(self, request: httpx.Request) -> httpx.Response:
        """With no timeout, since the caller's deadline covers the whole sync, and with no cookies."""
        proxy = self._proxy or self._usual_proxy(request.url)
        with self._lock:
            if proxy not in self._routes:
                self._routes[proxy] = self._route(proxy)
        response = self._routes[proxy].handle_request(request)
        response.request = request
        return response

    def close(self) -> None:
        for route in self._routes.values():
            route.close()

    def _usual_proxy(self, url: httpx.URL) -> str:
        proxies = getproxies()
        proxy = (proxies.get(url.scheme) or proxies.get("all", "")) if self._git_proxy is None else self._git_proxy
        return "" if not proxy or proxy_bypass(url.netloc.decode()) else proxy

    def _route(self, proxy: str) -> httpx.HTTPTransport:
        proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        try:
            credentials.guard(proxy)
            # `verify` covers the host alone: an https proxy would be checked against certifi's list.
            trust = self._context if proxy.lower().startswith("https:") else None
            through = httpx.Proxy(proxy, ssl_context=trust) if proxy else None
            return httpx.HTTPTransport(verify=self._context, proxy=through, trust_env=False)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise SourceError(
                "the proxy's address is not usable: write it as http://HOST:PORT, in proxy or HTTPS_PROXY"
            ) from None


def advice(error: BaseException) -> str:
    """The next step after a request that got no whole answer."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return "for a private CA, set ca_file for this source, or forward SSL_CERT_FILE to the server"
    if isinstance(error, httpx.ProxyError):
        return "the proxy refused; if it needs a user and password, put them in its address"
    if isinstance(error, httpx.ConnectError):
        return "check the address and the network; behind a proxy, set proxy or forward HTTPS_PROXY"
    if isinstance(error, httpx.InvalidURL | ValueError):
        return "it leads to a malformed address, so tell its owner"
    return "the transfer broke off, and the next sync tries again"
