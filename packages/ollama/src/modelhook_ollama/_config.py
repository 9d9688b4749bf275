"""The server's settings."""

import os
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from modelhook import ConfigError

_LOOPBACK = {"": "127.0.0.1", "0": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_PORTS = {"": 11434, "http": 80, "https": 443}


@dataclass(frozen=True)
class Config:
    """Where Ollama runs, and how much memory a call may ask of it."""

    host: str = field(default_factory=lambda: os.environ.get("OLLAMA_HOST", ""))
    """In any spelling that OLLAMA_HOST takes. It reads back as a full URL."""
    api_key: str | None = field(default_factory=lambda: os.environ.get("OLLAMA_API_KEY"), repr=False)
    """For hosted search, and for a host on HTTPS or on this machine."""
    max_window: int = 32768
    """The largest context window, in tokens, that is loaded unasked."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Sent to the host with every request."""
    search_url: str = "https://ollama.com/api/web_search"
    http_client: Any = field(default=None, repr=False)
    """Your own httpx client."""

    def __post_init__(self) -> None:
        if type(self.max_window) is not int or self.max_window < 1:
            raise ConfigError(f"max_window must be a whole number from 1 up, not {self.max_window!r}.")
        host, login = _parse_host(str(self.host or ""))
        object.__setattr__(self, "host", host)
        object.__setattr__(self, "api_key", (self.api_key or "").strip() or None)
        if login:
            object.__setattr__(self, "headers", {"authorization": f"Basic {login}", **self.headers})


@lru_cache(maxsize=64)
def _parse_host(spelling: str) -> tuple[str, str | None]:
    """The URL to call, and the user and password that were in it."""
    scheme, _, rest = spelling.strip().strip("\"'").strip().rpartition("://")
    scheme = scheme.lower()
    if rest.count(":") > 1 and not {"[", "@", "/"} & set(rest):
        rest = f"[{rest}]"
    with suppress(ValueError):
        parts = urlsplit(f"//{rest}")
        name = _LOOPBACK.get(parts.hostname or "", parts.hostname or "")
        is_name = " " not in name and not name.isdigit()  # a bare port would be read as an IP address
        if scheme in _PORTS and parts.port != 0 and is_name and not (parts.query or parts.fragment):
            if not scheme and (parts.port == 443 or (name == "ollama.com" and not parts.port)):
                scheme = "https"
            address = f"[{name}]" if ":" in name else name
            login = unquote(parts.netloc.rpartition("@")[0])
            return (
                f"{scheme or 'http'}://{address}:{parts.port or _PORTS[scheme]}{parts.path.rstrip('/')}",
                b64encode(login.encode()).decode() or None,
            )
    raise ConfigError("The Ollama host (OLLAMA_HOST) must look like host, host:port or https://host/path.")
