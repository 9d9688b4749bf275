"""The way to a URL: its server, any proxy, and the authorities to trust."""

from __future__ import annotations

import os
import ssl
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from .._base.errors import ConfigError
from ._addresses import is_loopback

if TYPE_CHECKING:
    import httpx2

_PROXY_VARIABLES = [
    case(f"{each}_proxy") for each in ("http", "https", "all", "no") for case in (str, str.upper)
]


@dataclass(frozen=True, repr=False)
class Address:
    """A URL with its user name and password set apart, so that no log or error shows them."""

    url: httpx2.URL
    origin: str
    host: str
    """The Host header."""
    login: dict[str, str]
    """The authorization header, if the URL had a user name."""
    is_local: bool


class Route(NamedTuple):
    """Requests on the same route share a client."""

    proxy: str | None
    tls: ssl.SSLContext | None


@lru_cache(maxsize=256)
def parse(text: str, what: str = "The provider's base URL") -> Address:
    import httpx2

    with suppress(ValueError, httpx2.InvalidURL):
        url = httpx2.URL(text)
        is_name = all(0 < len(label) < 64 for label in url.raw_host.removesuffix(b".").split(b"."))
        if url.scheme in ("http", "https") and is_name and (url.port is None or 0 < url.port < 65536):
            user = b64encode(f"{url.username}:{url.password}".encode()).decode()
            login = {"authorization": f"Basic {user}"} if url.userinfo else {}
            origin = f"{url.scheme}://{url.netloc.decode()}"
            url = url.copy_with(userinfo=b"", fragment=None)
            host = httpx2.Request("GET", url).headers["host"]
            return Address(url, origin, host, login, is_loopback(origin))
    raise ConfigError(f"{what} must look like https://host or http://host:port.")


def route_to(address: Address) -> Route:
    proxy = None if address.is_local else _proxy(address.origin, *map(os.environ.get, _PROXY_VARIABLES))
    is_secure = address.origin.startswith("https") or (proxy and proxy.lower().startswith("https"))
    return Route(proxy, tls_context() if is_secure else None)


@lru_cache(maxsize=256)
def _proxy(origin: str, *environment: object) -> str | None:
    """`environment` only keys the cache."""
    from urllib.request import getproxies, proxy_bypass

    url, proxies = parse(origin).url, getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    port = url.port or (443 if url.scheme == "https" else 80)
    if not proxy or proxy_bypass(f"{url.raw_host.decode()}:{port}"):
        return None
    if proxy.startswith("socks"):
        raise ConfigError("For a SOCKS proxy, give the provider's Config an httpx client as http_client.")
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    parse(proxy, "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY")
    return proxy


def tls_context() -> ssl.SSLContext:
    """Trusts what SSL_CERT_FILE and SSL_CERT_DIR name, or else the system's authorities, or certifi's."""
    return _tls(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))


@lru_cache(maxsize=8)
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
    if not file and not folder and not context.cert_store_stats()["x509_ca"]:
        import certifi

        context.load_verify_locations(certifi.where())
    # httpcore sets this for each connection, which is not safe on a context that threads share.
    context.set_alpn_protocols = lambda alpn_protocols: None  # type: ignore[method-assign]
    return context
