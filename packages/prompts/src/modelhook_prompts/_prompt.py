"""A prompt file, and the calls that it makes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import TypeAdapter
from referencing import Registry

import modelhook
from modelhook import AsyncStream, ConfigError, InputError, Message, Model, Options, Reply, Stream
from modelhook.plugins import did_you_mean

from . import _genkit, _header
from ._template import Template
from ._values import as_data, converted, is_numeric

Values = Mapping[str, Any] | None
PathLike = str | os.PathLike[str]

_OPTIONS = {"output", *Options.__annotations__}


def load(
    path: PathLike,
    *,
    schemas: Mapping[str, Any] | None = None,
    helpers: Mapping[str, Callable[..., Any]] | None = None,
    files: PathLike | None = None,
) -> "PromptFile":
    """Reads a `.prompt` file and its partials. A setting that cannot be honoured raises `ConfigError`.

    `schemas` gives the types or JSON Schemas that the file names, and `helpers` the functions that its
    template calls. With `files`, a media variable may be the name of a file inside that folder.
    """
    path = Path(path).expanduser()
    source = _header.read_text(path)
    with _blaming(path, ConfigError):
        return PromptFile(path, source, schemas or {}, helpers or {}, None if files is None else Path(files))


@contextmanager
def _blaming(path: Path, kind: type[ConfigError | InputError]) -> Iterator[None]:
    try:
        yield
    except (ConfigError, InputError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise kind(f"{path}: {error}") from error


class PromptFile:
    """A model, its settings and a template. `load` makes one, and threads may share it."""

    model: str | None
    """The model that the file names, as "provider/name"."""
    config: dict[str, Any]
    """The model's options, under modelhook's names."""
    tools: list[str]
    """The names of its tools."""
    output: Any
    """The JSON Schema or type of the answer, if it has one."""
    options: dict[str, Any]
    """Its other options of a call, such as `max_turns`."""
    variables: tuple[str, ...]
    """The variables in its input schema and its template."""
    required: frozenset[str]
    """The variables that must be given."""
    media: frozenset[str]
    """The variables that it attaches as media."""
    numeric: frozenset[str]
    """The variables that take a number, and no text."""
    source: str
    """Its text, followed by that of its partials."""

    def __init__(
        self,
        path: Path,
        source: str,
        schemas: Mapping[str, Any],
        helpers: Mapping[str, Callable[..., Any]],
        files: Path | None,
    ) -> None:
        self._path, self._files = path, files and files.expanduser().absolute()
        header, body = _header.split(source)
        self.model, self.config, self.tools = _genkit.translate(header)
        self.options = _genkit.call_options(header)
        self.output = _header.output_of(header.get("output", {}), schemas)
        shown = (
            self.output if isinstance(self.output, Mapping | None) else TypeAdapter(self.output).json_schema()
        )
        self._template = Template(body, path.absolute().parent, helpers, shown)
        outline, inputs = self._template.outline, header.get("input", {})
        schema = _header.schema_of(inputs.get("schema"), schemas) or {}
        if schema.get("type", "object") != "object":
            raise ConfigError("input.schema must be an object, with a field for each variable.")
        self._fields: dict[str, Any] = schema.get("properties", {})
        self._defaults = {
            name: each["default"]
            for name, each in self._fields.items()
            if isinstance(each, dict) and "default" in each
        } | (inputs.get("default") or {})
        self.variables = tuple({**self._fields, **outline.variables, **self._defaults})
        needed = {*schema.get("required", ()), *(outline.required - self._fields.keys())}
        self.required = frozenset(needed - self._defaults.keys())
        self.media = frozenset(outline.media)
        self.numeric = frozenset(name for name, each in self._fields.items() if is_numeric(each))
        self.source = "\n".join([source, *outline.partials.values()])
        self._others = schema.get("additionalProperties", outline.takes_any)
        # With a registry of its own, the validator fetches no $ref.
        opened = schema | {"additionalProperties": self._others or True}
        self._validator = Draft202012Validator(opened, registry=Registry())

    def messages(
        self, values: Values = None, history: Iterable[Message] = (), *, files: PathLike | None = None
    ) -> list[Message]:
        """The conversation for these values, with `history` in its place. Bad values raise `InputError`.

        `files` is the folder that media variables may name files in, in place of the one given to `load`.
        """
        with _blaming(self._path, InputError):
            folder = self._files if files is None else Path(files)
            return self._template.render(self._checked(values or {}), list(history), folder)

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise InputError(f"Give the variables as a dict, not {type(given).__name__}.")
        for name in given:
            if name not in self.variables and self._others is False:
                raise InputError(f"There is no variable {name!r}.{did_you_mean(name, self.variables)}")
        values = self._defaults | {name: each for name, each in given.items() if each is not None}
        if missing := sorted(self.required - values.keys() - (given.keys() & self._fields.keys())):
            raise InputError(f"Give a value for {', '.join(map(repr, missing))}.")
        values |= dict.fromkeys(self.required - values.keys())  # the schema says whether it may be null
        values = {
            name: converted(as_data(each), self._fields.get(name, self._others))
            for name, each in values.items()
        }
        if problem := best_match(self._validator.iter_errors(values)):
            raise InputError(f"{problem.json_path.removeprefix('$.')}: {problem.message[-200:]}.")
        return values

    def arguments(
        self, values: Values = None, model: str | Model | None = None, **options: Unpack[Options]
    ) -> dict[str, Any]:
        """The keyword arguments for `modelhook.generate` or its kin. Those given here win over the file's.

        `config` is laid over the file's, `messages` is the history, and `tools` holds the functions that the
        file names and any more.
        """
        for name in options.keys() & self.variables:  # a variable may share its name with an option
            if name not in _OPTIONS or (name in self.required and name not in (values or ())):
                raise InputError(f"{self._path}: Give the variables as a dict, such as {{{name!r}: ...}}.")
        if not (model := model or self.model):
            raise ConfigError(f"{self._path} names no model. Pass model=.")
        config = options.get("config") or {}
        tools = list(options.get("tools") or ())
        given = {getattr(each, "name", None) or _tool_name(each) for each in tools}
        return {
            "model": model,
            "output": self.output,
            **self.options,
            **options,
            "messages": self.messages(values, options.get("messages") or ()),
            "config": self.config
            | (dict(config) if isinstance(config, Mapping) else config.model_dump(exclude_unset=True)),
            "tools": tools + [name for name in self.tools if name not in given],
        }

    def generate(
        self, values: Values = None, model: str | Model | None = None, **options: Unpack[Options]
    ) -> Reply[Any]:
        """`modelhook.generate`, on `arguments(values, model, **options)`."""
        reply: Reply[Any] = modelhook.generate(**self.arguments(values, model, **options))
        return reply

    async def agenerate(
        self, values: Values = None, model: str | Model | None = None, **options: Unpack[Options]
    ) -> Reply[Any]:
        """The async twin of `generate`."""
        reply: Reply[Any] = await modelhook.agenerate(**self.arguments(values, model, **options))
        return reply

    def stream(
        self, values: Values = None, model: str | Model | None = None, **options: Unpack[Options]
    ) -> Stream[Any]:
        """`modelhook.stream`, on `arguments(values, model, **options)`."""
        stream: Stream[Any] = modelhook.stream(**self.arguments(values, model, **options))
        return stream

    def astream(
        self, values: Values = None, model: str | Model | None = None, **options: Unpack[Options]
    ) -> AsyncStream[Any]:
        """The async twin of `stream`."""
        stream: AsyncStream[Any] = modelhook.astream(**self.arguments(values, model, **options))
        return stream


def _tool_name(tool: Any) -> object:
    if isinstance(tool, str | modelhook.Toolset):
        return tool if isinstance(tool, str) else None
    return getattr(modelhook.as_tool(tool), "name", None)
