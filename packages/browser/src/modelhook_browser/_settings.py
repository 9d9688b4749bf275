"""A browser's options, checked."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from modelhook import ConfigError

from ._guard import Guard

BLANK = "about:blank"
_LARGEST_SIDE = 8192
_SCHEME = re.compile(r"[a-z][a-z\d+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)  # but not a host and its port
_LOCAL = re.compile(r"(?:localhost|[\d.]+|\[.*\])(?:[:/?#]|$)", re.IGNORECASE)


def web_url(text: str) -> str | None:
    """What an address bar would open for this text, or None if that is no web page."""
    text = text.strip()
    if not _SCHEME.match(text):
        return f"{'http' if _LOCAL.match(text) else 'https'}://{text}" if re.match(r"[\w\[]", text) else None
    return text if text == BLANK or text.lower().startswith(("http://", "https://")) else None


def hosts_of(url: object) -> list[str]:
    """A page's host and its "www." twin. Other subdomains may belong to strangers."""
    try:
        host = urlsplit((isinstance(url, str) and web_url(url)) or BLANK).hostname or ""
        bare = host.encode("idna").decode().removeprefix("www.")
    except ValueError:
        raise ConfigError(f"{url!r} is not the address of a page.") from None
    if ":" in bare:
        return [f"[{bare}]"]
    return [bare, f"www.{bare}"] if re.fullmatch(r"[\w.-]+", bare) else []


@dataclass(frozen=True)
class Settings:
    url: str
    guard: Guard
    size: tuple[int, int]
    timeout: float
    headless: bool
    sandbox: bool
    executable: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.url, str) or web_url(self.url) is None:
            raise ConfigError(f"The browser opens only http and https pages, not {self.url!r}.")
        sides = self.size if isinstance(self.size, tuple | list) else ()
        if len(sides) != 2 or not all(type(each) is int and 0 < each <= _LARGEST_SIDE for each in sides):
            raise ConfigError(f"size= takes a width and a height of 1 to {_LARGEST_SIDE} pixels.")
        if not isinstance(self.timeout, int | float) or not self.timeout > 0:
            raise ConfigError("timeout= takes a number of seconds above 0.")
