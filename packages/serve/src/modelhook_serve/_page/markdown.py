"""Markdown as a tree of elements, so that the page never has to read text as HTML.

A node is a text, or a list of a tag, its attributes and its children.
"""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from starlette.requests import Request
from starlette.responses import Response

from .._web.errors import invalid
from .._web.fields import parse_body
from .._web.wire import json_response

_MOST_CHARACTERS = 200_000
_MOST_DEPTH = 20  # the time that a run of brackets takes grows with it


async def markdown(request: Request, raw: bytes) -> Response:
    body = parse_body(raw)
    text = body.need("text", str)
    body.done()
    if len(text) > _MOST_CHARACTERS:
        raise invalid("text", f"is longer than the limit of {_MOST_CHARACTERS:,} characters.")
    return json_response(await asyncio.to_thread(_parsed, text))


def _parsed(text: str) -> dict[str, Any]:
    """`starts` has the first line of each block, so that a growing text can be sent from its last blocks."""
    tokens = _parser().parse(text)
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return {"blocks": _nodes(tokens), "starts": starts}


@cache
def _parser() -> MarkdownIt:
    # Past its own limit on nesting the parser drops text, so ours comes first.
    parser = MarkdownIt("js-default", {"html": False, "linkify": True, "maxNesting": _MOST_DEPTH + 2})
    assert parser.linkify is not None
    parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # setup.py is not a site in Paraguay
    return parser


def _nodes(tokens: Sequence[Token]) -> list[Any]:
    open_nodes: list[list[Any]] = [[]]
    for token in tokens:
        if token.hidden:
            continue
        if token.nesting == 1:
            open_nodes.append([token.tag, token.attrs])
            open_nodes[-2].append(open_nodes[-1])
            if len(open_nodes) > _MOST_DEPTH:
                raise invalid("text", f"is nested more than {_MOST_DEPTH} deep.")
        elif token.nesting == -1:
            open_nodes.pop()
        else:
            open_nodes[-1] += _leaves(token)
    return open_nodes[0]


def _leaves(token: Token) -> list[Any]:
    match token.type:
        case "inline":
            return _nodes(token.children or ())
        case "fence" | "code_block":
            return [["pre", {}, token.content]]
        case "code_inline":
            return [["code", {}, token.content]]
        case "image":
            return [["img", {"src": token.attrs["src"], "alt": token.content}]]
        case "softbreak" | "hardbreak" | "hr":
            return [[token.tag, {}]]
    return [token.content]
