"""What a template uses, found before it is rendered."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from dotpromptz_handlebars import Block, InlinePartial, Mustache, Node, Partial, PartialBlock
from dotpromptz_handlebars._render import compile_template

from modelhook import ConfigError
from modelhook.plugins import did_you_mean

_BLOCKS = ("if", "unless", "each", "with")
_LOOP_DATA = ("index", "key", "first", "last", "root")
_LITERAL = re.compile(r"""(["']).*\1|true|false|null|undefined|-?\d+(\.\d+)?""", re.DOTALL)
_PATH = re.compile(r"(?P<up>(\.\./)*)(?P<this>(this\b|\.)[./]?)?(\[(?P<odd>[^]]*)\]|(?P<name>[^./]*))")
_ROLES = ("system", "user", "model")


class _Place(NamedTuple):
    scopes: tuple[bool, ...] = (True,)
    """For each context from the outermost, whether its names are the prompt's variables."""
    bound: frozenset[str] = frozenset()
    always: bool = True


class Outline:
    def __init__(self, template: str, helpers: Collection[str], read_partial: Callable[[str], str | None]):
        self.variables: dict[str, None] = {}
        self.required: set[str] = set()
        """The variables that are shown whatever the others hold."""
        self.media: set[str] = set()
        self.own_media: set[str] = set()
        """The media that the template itself names."""
        self.partials: dict[str, str] = {}
        self.takes_any = False
        """Whether it uses all its variables as one object."""
        self._helpers, self._read_partial = helpers, read_partial
        self._inline: dict[str, list[Node]] = {}
        self._seen: set[tuple[str, _Place]] = set()
        self._walk(compile_template(template), _Place())

    def _walk(self, nodes: Sequence[Node], place: _Place) -> None:
        for node in nodes:
            if isinstance(node, Mustache):
                self._call(node.call, place)
            elif isinstance(node, Block):
                self._block(node, place._replace(always=False))
            elif isinstance(node, InlinePartial):
                self._inline[node.name] = node.body
            elif isinstance(node, Partial | PartialBlock):
                self._partial(node, place)

    def _block(self, node: Block, place: _Place) -> None:
        name = node.call["name"]
        self._call(node.call, place)
        inner = place._replace(bound=place.bound | set(node.call["params"]))
        if name not in ("if", "unless", *self._helpers):
            inner = inner._replace(scopes=(*place.scopes, False))
        self._walk(node.body, inner)
        self._walk(node.inverse, place)

    def _call(self, call: Mapping[str, Any], place: _Place) -> None:
        name, arguments, named = call["name"], call["args"], call["hash"]
        if name not in self._helpers and name not in _BLOCKS:
            if arguments or named:
                raise ConfigError(f"There is no helper {name!r}.{did_you_mean(name, self._helpers)}")
            self._use(name, place)
        elif name == "role" and [each.strip("\"'") for each in arguments if _LITERAL.fullmatch(each)] not in (
            [role] for role in _ROLES
        ):
            raise ConfigError(
                f'{{{{role {" ".join(arguments)}}}}} is not supported. A role is "system", "user" or '
                '"model", in quotes, and never a variable.'
            )
        elif name == "section" and [each.strip("\"'") for each in arguments] != ["output"]:
            raise ConfigError(f'{{{{section {" ".join(arguments)}}}}} is not supported. Only "output" is.')
        elif name == "media":
            if arguments or named.keys() - {"contentType"} != {"url"}:
                raise ConfigError("Write {{media url=...}}, with contentType=... if you like.")
            if _LITERAL.fullmatch(url := named["url"]):
                self.own_media.add(url[1:-1])
            elif variable := self._use(url, place):
                self.media.add(variable)
        for each in (*arguments, *named.values()):
            self._use(each, place)

    def _use(self, token: str, place: _Place) -> str | None:
        """Notes the variable that an argument starts from, if it does."""
        if token.startswith("("):
            self._walk(compile_template(f"{{{{{token[1:-1]}}}}}"), place)
            return None
        if _LITERAL.fullmatch(token):
            return None
        if token.startswith("@"):
            data, _, token = token[1:].lstrip("./").partition(".")
            if data not in _LOOP_DATA:
                raise ConfigError(f"@{data} is not supported. Pass it as a variable.")
            return self._use(token, _Place(always=place.always)) if data == "root" else None
        path = _PATH.match(token)
        assert path is not None
        name, up = path["odd"] or path["name"], len(path["up"]) // 3
        if up >= len(place.scopes) or not place.scopes[-1 - up] or (name in place.bound and not up):
            return None
        if not name:
            self.takes_any = True
            return None
        self.variables[name] = None
        if place.always:
            self.required.add(name)
        return name

    def _partial(self, node: Partial | PartialBlock, place: _Place) -> None:
        name = node.name
        if name.startswith("("):
            raise ConfigError(f"A partial that is chosen by {name} is not supported. Use {{{{#if}}}}.")
        for each in node.hash.values():
            self._use(each, place._replace(always=False))
        same = node.context_path in (None, "this", ".")
        if not same:
            self._use(node.context_path or "", place)
        bound = place.bound.union(node.hash)
        inner = _Place((same and place.scopes[-1],), bound, place.always)
        if isinstance(node, PartialBlock):
            self._walk(node.body, inner._replace(always=False))
        if name == "@partial-block" or (name, inner) in self._seen:
            return
        self._seen.add((name, inner))
        if name in self._inline:
            self._walk(self._inline[name], inner)
        elif (source := self._read_partial(name)) is not None:
            self.partials[name] = source
            self._walk(compile_template(source), inner)
        elif isinstance(node, Partial):
            raise ConfigError(f"There is no partial {name!r}. Put it beside this file, as _{name}.prompt.")
