"""Where an open model's template writes the opening tag, its reasoning has only the closing one."""

from typing import Any

from modelhook import Request
from modelhook.adapters import ThinkingSplitter

from .._server import Server

_seen: set[tuple[str, str]] = set()


def is_expected(server: Server, request: Request[Any]) -> bool:
    """Whether this model has done it before, so that a stream is held until the tag."""
    return (server.issuer, server.model) in _seen and _tag_would_tell(request)


def is_found(text: object, server: Server, request: Request[Any]) -> bool:
    """Whether a reply's whole text opens with such reasoning. If so, that is remembered of the model."""
    if server.is_hosted or not isinstance(text, str) or "</think>" not in text:
        return False
    if text.lstrip().startswith(("{", "[")) or not _tag_would_tell(request):
        return False
    if found := ThinkingSplitter.opens_untagged(text):
        _seen.add((server.issuer, server.model))
    return found


def _tag_would_tell(request: Request[Any]) -> bool:
    """It would not in a conversation about such tags."""
    results = [each.text for turn in request.messages for each in turn.tool_results]
    return not any("think>" in said for said in (*results, *(each.text for each in request.messages)))
