"""The way to a URL: its server, any proxy, and the authorities to trust."""

import ipaddress
import os
import ssl
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

import httpcore2

from .._base.errors import ConfigError

_PROXY_VARIABLES = [
    case(f"{each}_proxy") for each in ("http", "https", "all", "no") for case in (str, str.upper)
]


@dataclass(frozen=True, repr=False)
class Address:
    """A URL as it is sent."""

    url: httpcore2.URL
    origin: str
    """The scheme, host and port, without any user name or password."""
    host: str
    """With the port, if the URL has one."""
    login: str | None
    """The user name and password, as an authorization header."""
    is_local: bool


class Route(NamedTuple):
    """Requests on the same route can share a connection."""

    origin: str
    proxy: str | None
    tls: ssl.SSLContext | None


@lru_cache(maxsize=256)
def parse(url: str, what: str = "The provider's base URL") -> Address:
    with suppress(ValueError):
        parts = urlsplit(url)
        name = parts.hostname or ""
        if not name.isascii():
            import idna

            name = idna.encode(name, uts46=True).decode()
        is_name = name.isprintable() and all(
            0 < len(label) < 64 for label in name.removesuffix(".").split(".")
        )
        if parts.scheme in ("http", "https") and is_name and parts.port != 0:
            host = (f"[{name}]" if ":" in name else name) + (f":{parts.port}" if parts.port else "")
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            target = quote(target, safe="%/?:@!$&'()*+,;=")
            login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            return Address(
                httpcore2.URL(scheme=parts.scheme, host=name, port=parts.port, target=target),
                f"{parts.scheme}://{host}",
                host,
                None if parts.username is None else f"Basic {b64encode(login).decode()}",
                _is_local(name),
            )
    raise ConfigError(f"{what} must look like https://host or http://host:port.")


def _is_local(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def route_to(address: Address) -> Route:
    proxy = None if address.is_local else _proxy(address.origin, *map(os.environ.get, _PROXY_VARIABLES))
    is_secure = address.origin.startswith("https") or (proxy and proxy.lower().startswith("https"))
    return Route(address.origin, proxy, tls_context() if is_secure else None)


@lru_cache(maxsize=256)
def _proxy(origin: str, *environment: object) -> str | None:
    """`environment` only keys the cache."""
    from urllib.request import getproxies, proxy_bypass

    server, proxies = parse(origin).url.origin, getproxies()
    proxy = proxies.get(server.scheme.decode()) or proxies.get("all")
    if not proxy or proxy_bypass(f"{server.host.decode()}:{server.port}"):
        return None
    if proxy.startswith("socks"):
        raise ConfigError("For a SOCKS proxy, give the provider's Config an httpx client as http_client.")
    return proxy if "://" in proxy else f"http://{proxy}"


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
    return context
