"""Which URLs and addresses a model may have fetched."""

import ipaddress
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from yarl import URL

from modelhook import Call, Message, Step, ToolRun, current_call, http

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_REST = r"""(?:(?!\]\(|[,;]'?https?://)[^\s<>"`，。、；：！？（）「」])+"""
_LABEL = r"a-z0-9\-\u00c0-\u06ff"  # with the spaced scripts that names are registered in
_WRITTEN = [
    re.compile(rf"https?://{_REST}", re.IGNORECASE),
    re.compile(rf"(?<![{_LABEL}@./=_])(?=localhost\b|[{_LABEL}]{{1,63}}\.[{_LABEL}]){_REST}", re.IGNORECASE),
]
# What may be part of a URL, or may be the sentence going on: a table's bar, a possessive, unspaced scripts.
_LIKELY_ENDS = [re.compile(each) for each in (r"\|", r"'s\b", r"[\u0e00-\U0010ffff]", r"[\u3041-\u309f]")]


def may_connect(address: str, allowed: Sequence[Network] = ()) -> bool:
    """Whether an IP address is public, or in one of the allowed networks."""
    with suppress(ValueError):
        ip = ipaddress.ip_address(address)
        if any((getattr(ip, "ipv4_mapped", None) or ip) in network for network in allowed):
            return True
    return http.is_public(address)


def web_url(text: str, default_scheme: str = "https") -> URL | None:
    """The URL in its normal form, or None if it is not a web address."""
    text = text.strip()
    with suppress(ValueError):
        url = URL(text if re.match(r"[a-z]+://", text, re.IGNORECASE) else f"{default_scheme}://{text}")
        if url.scheme in ("http", "https") and url.host:
            return URL(
                str(url.with_path(url.raw_path, encoded=True, keep_query=True))
            )  # drops a default port
    return None


def trusted_urls(messages: Iterable[Message]) -> set[URL]:
    """The URLs that the user wrote, for a tool that runs in the conversation `messages`."""
    return _trusted(messages, current_call())


def _trusted(messages: Iterable[Message], step: Step | None) -> set[URL]:
    """A call inside a tool, such as an agent, has a prompt that a model wrote or had a hand in.

    So a host that the tool's arguments name is trusted only as far as it is in the call around it.
    """
    urls = written_urls(messages)
    while step is not None and not isinstance(step, ToolRun):
        step = step.parent
    if step is None or not isinstance(outer := step.parent, Call):
        return urls
    chosen = set(map(_host, _urls_in(_strings(step.call.arguments))))
    return {url for url in urls if _host(url) not in chosen} | _trusted(outer.messages, outer)


def _host(url: URL) -> str:
    return re.split(r"[^\w.:-]", url.raw_host or "")[0].rstrip(".")  # without the end of a sentence


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for each in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _strings(each)


def written_urls(messages: Iterable[Message]) -> set[URL]:
    """The URLs in the text of the user's own messages."""
    return _urls_in(message.text for message in messages if message.role == "user" and not message.automatic)


def _urls_in(texts: Iterable[str]) -> set[URL]:
    """One that is not https counts with either scheme."""
    urls: set[URL] = set()
    for found in {each for text in texts for pattern in _WRITTEN for each in pattern.findall(text)}:
        for reading in _readings(found):
            if url := web_url(reading, "http"):
                urls |= {url, url.with_scheme("https")}
    return urls


def _readings(text: str) -> Iterator[str]:
    """Where a URL ends in a sentence is not certain, so each likely end counts."""
    for each in {text, *(end.split(text, 1)[0] for end in _LIKELY_ENDS)}:
        shortest = max(len(each.rstrip(".,;:!?')]}*_”’»…؟،।")), len(each) - 5)
        for end in range(shortest, len(each) + 1):
            yield each[:end]
        if "?" not in (bare := each[:shortest]):  # models add and drop a last slash
            yield bare[:-1] if bare.endswith("/") else f"{bare}/"
