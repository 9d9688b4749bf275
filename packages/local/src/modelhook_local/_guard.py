"""Which URLs and addresses a model may have fetched."""

import ipaddress
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from yarl import URL

from modelhook import Message, http

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_REST = r"""(?:(?!\]\(|[,;]https?://)[^\s<>"`，。、；：！？（）「」])+"""
_WRITTEN = [
    re.compile(rf"https?://{_REST}", re.IGNORECASE),
    re.compile(rf"(?<![a-z0-9@./:=_-])(?=[a-z0-9-]{{1,63}}\.[a-z0-9]){_REST}", re.IGNORECASE),
]
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\U0010ffff].*")


def may_connect(address: str, allowed: Sequence[Network] = ()) -> bool:
    """Whether an IP address is public, or in one of the allowed networks."""
    with suppress(ValueError):
        ip = ipaddress.ip_address(address)
        if any((getattr(ip, "ipv4_mapped", None) or ip) in network for network in allowed):
            return True
    return http.is_public(address)


def web_url(text: str, default_scheme: str = "https") -> URL | None:
    """The URL in its normal form, or None if it is not a web address."""
    with suppress(ValueError):
        url = URL(text if re.match(r"[a-z]+://", text, re.IGNORECASE) else f"{default_scheme}://{text}")
        if url.scheme in ("http", "https") and url.host:
            return URL(
                str(url.with_path(url.raw_path, encoded=True, keep_query=True))
            )  # drops a default port
    return None


def written_urls(messages: Iterable[Message]) -> set[URL]:
    """The URLs in the text of the user's messages. One that is not https counts with either scheme."""
    urls: set[URL] = set()
    texts = [message.text for message in messages if message.role == "user"]
    for found in {each for text in texts for pattern in _WRITTEN for each in pattern.findall(text)}:
        for reading in _readings(found):
            if url := web_url(reading, "http"):
                urls |= {url, url.with_scheme("https")}
    return urls


def _readings(text: str) -> Iterator[str]:
    """Where a URL ends in a sentence is not certain, so each likely end counts."""
    for each in {text, _UNSPACED_SCRIPT.sub("", text)}:
        shortest = max(len(each.rstrip(".,;:!?')]}*_”’»…")), len(each) - 5)
        for end in range(shortest, len(each) + 1):
            yield each[:end]
