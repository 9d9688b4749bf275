"""The server's settings, and the options of a call."""

import os
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field

import modelhook
from modelhook import ConfigError

_Count = Annotated[int, Field(ge=1, strict=True)]
_Whole = Annotated[int, Field(ge=-1, strict=True)]
_Number = Annotated[float, Field(strict=True)]
_Share = Annotated[float, Field(ge=0, le=1, strict=True)]
_Switch = Annotated[bool, Field(strict=True)]
_KeepAlive = _Number | Annotated[str, Field(pattern=r"^-?(0|([0-9.]+(ms|s|m|h))+)$")]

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


class GenerationConfig(modelhook.GenerationConfig):
    """The common options, and Ollama's own under its names for them."""

    think: _Switch | Literal["low", "medium", "high", "max"] | None = None
    num_ctx: _Count | None = None
    """Fixes the context window, which otherwise grows as needed."""
    min_p: _Share | None = None
    typical_p: _Share | None = None
    repeat_last_n: _Whole | None = None
    repeat_penalty: _Number | None = None
    presence_penalty: _Number | None = None
    frequency_penalty: _Number | None = None
    num_batch: _Count | None = None
    num_gpu: _Whole | None = None
    main_gpu: _Whole | None = None
    num_thread: _Count | None = None
    use_mmap: _Switch | None = None
    keep_alive: _KeepAlive | None = None
    """How long the model stays loaded: seconds, or a duration such as "10m"."""
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field newer than this plugin."""


class EmbedConfig(modelhook.EmbedConfig):
    """The common embedding options, and Ollama's own."""

    truncate: _Switch = False
    """Cuts a text that is too long for the model, which is otherwise refused."""
    num_ctx: _Count | None = None
    keep_alive: _KeepAlive | None = None
    extra_body: dict[str, Any] | None = None
