"""Decides which hosts the browser may connect to."""

import asyncio
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from modelhook import ConfigError
from modelhook.http import is_public

_PATTERN = re.compile(r"(\*|(?:\*\.)?[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?", re.IGNORECASE)


class Refused(Exception):
    """The guard forbids this connection."""


def _canonical(host: str) -> str:
    host = host.strip("[]").removesuffix(".").lower()
    with suppress(ValueError):
        return str(ip_address(host))
    return host


@dataclass(frozen=True)
class _Pattern:
    host: str
    port: int | None

    def matches(self, host: str, port: int) -> bool:
        named = host.endswith(self.host[1:]) if self.host.startswith("*") else host == self.host
        return named and self.port in (None, port)


def _patterns(option: str, given: Iterable[str]) -> list[_Pattern]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ConfigError(f'{option}= takes a list of hosts, such as ["localhost:8000"], or ["*"] for all.')
    patterns = []
    for text in given:
        match = _PATTERN.fullmatch(text) if isinstance(text, str) and text.isascii() else None
        if match is None or int(match[2] or 0) > 65535:
            raise ConfigError(
                f"{text!r} in {option}= is not a host. Write example.com, *.example.com, localhost:8000 or "
                "[::1], with no scheme or path, and an international name in its xn-- form."
            )
        patterns.append(_Pattern(_canonical(match[1]), int(match[2]) if match[2] else None))
    return patterns


class Guard:
    def __init__(self, allow: Iterable[str], allow_private: Iterable[str]) -> None:
        self._public = _patterns("allow", allow)
        self._private = _patterns("allow_private", allow_private)

    async def addresses(self, host: str, port: int) -> list[str]:
        """The IP addresses to connect to. Connecting by name would let a second look-up give others."""
        host = _canonical(host)
        public = any(each.matches(host, port) for each in self._public)
        private = any(each.matches(host, port) for each in self._private)
        if not public and not private:  # refused before the look-up, since a name can carry data out
            raise Refused("it is in neither allow= nor allow_private=")
        name = "localhost" if host.endswith(".localhost") else host
        found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in found]
        if permitted := [each for each in addresses if (public if is_public(each) else private)]:
            return permitted
        if public:
            raise Refused("it has a loopback or private address, and is not in allow_private=")
        raise Refused("it has a public address, and is not in allow=")
