"""The contract between the core and a model. `Request`, `Model` and `Registry` each refer to the others."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Generic, TypedDict, Unpack, cast

from typing_extensions import TypeVar

from .. import plugins
from .._base.errors import ConfigError, PluginError, UnknownNameError
from .._base.names import no_bare_tool, unknown_name
from .._base.sync import iterate_in_thread
from .._content.events import Event
from .._content.messages import Message
from .._content.parts import Media
from .._tools.binding import as_tool
from .._tools.kinds import ServerTool, Tool
from .capabilities import Capabilities
from .config import EmbedConfig, GenerationConfig, RerankConfig, as_config
from .definitions import AnyTool, Definitions
from .live import LiveConnection

C = TypeVar("C", bound=GenerationConfig, default=GenerationConfig, covariant=True)
E = TypeVar("E", bound=EmbedConfig, default=EmbedConfig, covariant=True)
R = TypeVar("R", bound=RerankConfig, default=RerankConfig, covariant=True)


@dataclass(frozen=True)
class Request(Generic[C]):
    """One model turn to generate. It holds nothing that the model's capabilities rule out."""

    model: Model
    messages: Sequence[Message]
    config: C
    registry: Registry = field(repr=False)
    """Holds the provider's settings: `request.registry.config(prefix, Config)`."""
    tools: Sequence[Tool] = ()
    server_tools: Sequence[ServerTool] = ()
    tool_choice: str = "auto"
    """One of "auto", "required" and "none", or a tool's name."""
    output_schema: dict[str, Any] | None = None
    stream: bool = False
    """Whether the caller reads the reply as it comes. If not, it may be fetched whole."""
    deadline: float | None = None
    """When the core will cancel the call, on the clock of `time.monotonic`."""

    @property
    def options(self) -> dict[str, Any]:
        """The fields of `config` that are not None."""
        given = vars(self.config) | (self.config.model_extra or {})
        return {name: value for name, value in given.items() if value is not None}

    def replace(self, **changes: Any) -> Request[C]:
        """A copy with some fields changed."""
        return type(self)(**vars(self) | changes)


Generate = Callable[[Request[Any]], AsyncIterator[Event] | Iterator[Event]]
"""A generation function: an async or plain generator."""
Handler = Callable[[Request[Any]], AsyncGenerator[Event, None]]
"""The rest of the way to the model, as middleware sees it."""
Middleware = Callable[[Request[Any], Handler], AsyncIterator[Event]]
"""An async generator that wraps one model turn."""
Connect = Callable[[Request[Any], str | None], AbstractAsyncContextManager[LiveConnection]]
"""Connects for a request, whose messages are context. With a handle, it resumes that session instead."""


def events_of(generate: Generate, request: Request[Any]) -> AsyncGenerator[Event, None]:
    """Calls a generation function of either kind. A plain generator runs on a thread."""
    events: Any = generate(request)
    if isinstance(events, AsyncGenerator):
        return events
    if isinstance(events, Iterator):
        return iterate_in_thread(events)
    if inspect.iscoroutine(events):
        events.close()
    raise PluginError(f"The generation function of {request.model.id} must yield its reply, not return it.")


@dataclass(frozen=True, slots=True)
class EmbedRequest(Generic[E]):
    """One batch of inputs to embed. It holds media only if the model declares `embed_media`."""

    model: Model
    inputs: Sequence[str | Media]
    config: E
    registry: Registry = field(repr=False)

    @property
    def texts(self) -> list[str]:
        """The inputs that are text, which is all of them unless the model declares `embed_media`."""
        return [each for each in self.inputs if isinstance(each, str)]


@dataclass(frozen=True, slots=True)
class Embedder:
    """A model's embedding function, which returns one vector for each input, as a list or `Results`."""

    function: Callable[[EmbedRequest[Any]], Awaitable[Sequence[Sequence[float]]]]
    config_type: type[EmbedConfig] = EmbedConfig
    batch_size: int = 100
    """The most inputs in a request."""
    batch_bytes: int | None = None
    """The most bytes in a request of several inputs. A limit in tokens is safe to give here."""


@dataclass(frozen=True, slots=True)
class RerankRequest(Generic[R]):
    """One batch of documents to score against a query."""

    model: Model
    query: str
    documents: Sequence[str]
    config: R
    registry: Registry = field(repr=False)


@dataclass(frozen=True, slots=True)
class Reranker:
    """A model's scoring function, which returns one score for each document, as a list or `Results`.

    The scores are in the order of the documents, and higher is better. The core sorts them.
    """

    function: Callable[[RerankRequest[Any]], Awaitable[Sequence[float]]]
    config_type: type[RerankConfig] = RerankConfig
    batch_size: int = 1000
    """The most documents in a request."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Metadata, a config type and one generation function. `define_model` makes one."""

    provider: str
    name: str
    generate: Generate | None
    capabilities: Capabilities
    config_type: type[GenerationConfig]
    """The class of its options."""
    label: str
    registry: Registry
    probe: Callable[[Model, Registry], Awaitable[Capabilities]] | None = None
    """Asks the server for the capabilities. It runs before every turn, so it caches its answer."""
    embedder: Embedder | None = None
    live: Connect | None = None
    """Opens a live connection."""
    server: Callable[[Registry], str] | None = None
    """Gives the base URL that its requests go to. Prices and traces go by the host in it."""
    reranker: Reranker | None = None
    vendor: Callable[[Registry], str] | None = None
    """Gives the provider's name in OpenTelemetry's conventions, where that is not the prefix."""

    @property
    def id(self) -> str:
        """The full name, "provider/name"."""
        return f"{self.provider}/{self.name}"

    async def resolve_capabilities(self, registry: Registry | None = None) -> Capabilities:
        """The capabilities in force: the probe's answer, overridden by those that were set explicitly."""
        running = intercepted(self)
        if running.probe is None:
            return running.capabilities
        return (await running.probe(self, registry or self.registry)).overridden_by(running.capabilities)

    def __repr__(self) -> str:
        return f"<Model {self.id}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A model takes along its own provider's settings and the middleware in use, and nothing else."""
        home, key = self.registry, ("model", self.id)
        plain = (
            home is default_registry and not home.used and self.provider not in home._configs | home._added
        )
        registry = None if plain else home._for_provider(self.provider)
        if home._all("model").get(self.id) is self and key not in home._own:
            return _restore_model, (registry, self.id)
        return _restore_model, (registry, type(self), vars(self) | {"registry": None})


class ModelOptions(TypedDict, total=False):
    """The keyword arguments of `define_model`. Each is the field of `Model` with the same name."""

    capabilities: Capabilities | None
    config_type: type[GenerationConfig]
    label: str
    probe: Callable[[Model, Registry], Awaitable[Capabilities]] | None
    embedder: Embedder | None
    reranker: Reranker | None
    live: Connect | None
    server: Callable[[Registry], str] | None
    vendor: Callable[[Registry], str] | None


class Registry(Definitions):
    """Holds models, tools, middleware, loaders and providers' settings. Two registries share none of them."""

    def __init__(self) -> None:
        super().__init__()
        self._portable_tools: dict[str, AnyTool] = {}

    def define_model(
        self, provider: str, name: str, generate: Generate | None = None, **options: Unpack[ModelOptions]
    ) -> Model:
        """Defines "provider/name", in place of any earlier definition."""
        if unknown := options.keys() - ModelOptions.__optional_keys__:
            raise ConfigError(f"define_model has no argument {min(unknown)!r}.")
        given: dict[str, Any] = {"config_type": GenerationConfig, "label": name, **options}
        can = given.pop("capabilities", None) or Capabilities()
        if not isinstance(can, Capabilities):
            raise ConfigError("capabilities must be a modelhook.Capabilities.")
        model = Model(provider, name, generate, can, registry=self, **given)
        if not (isinstance(model.config_type, type) and issubclass(model.config_type, GenerationConfig)):
            raise ConfigError("config_type must be a class that extends modelhook.GenerationConfig.")
        return self._define("model", provider, name, model)

    def lookup_model(self, provider: str, name: str | None = None) -> Model:
        """The model "provider/name", given whole or in two parts. Its plugin is loaded if need be."""
        if name is None and not (isinstance(provider, str) and "/" in provider):
            installed = ", ".join(sorted(plugins.installed())) or "none"
            raise UnknownNameError(
                f'Name a model as "provider/name", not {provider!r}. Installed: {installed}.'
            )
        full_name = provider if name is None else f"{provider}/{name}"
        return cast(Model, self._lookup("model", full_name, self._resolve_model))

    def _resolve_model(self, full_name: str) -> Model | None:
        provider, _, name = full_name.partition("/")
        resolved = name and self.call_hook(provider, "resolve_model", name=name)
        return resolved if isinstance(resolved, Model) else None

    def models(self) -> list[Model]:
        """The models defined so far. No plugin is loaded."""
        return list(self._all("model").values())

    async def list_models(self, provider: str) -> list[Model]:
        """A provider's defined models, and those that it says it serves."""
        names = self.call_hook(provider, "list_models")
        defined = [model.name for model in self.models() if model.provider == provider]
        if not defined and provider not in self._loaded:
            raise unknown_name("provider", provider, [], self._prefixes())
        names = await names if inspect.isawaitable(names) else names
        return [self.lookup_model(provider, name) for name in dict.fromkeys([*(names or ()), *defined])]

    def lookup_tool(self, name: str, model: Model | None = None) -> AnyTool:
        """The tool "plugin/tool". A bare name is the model's own built-in tool, or else a portable one."""
        if "/" in name:
            return cast(AnyTool, self._lookup("tool", name))
        if model is not None and model.capabilities.server_tools:
            self._load(model.provider)
            if isinstance(found := self.tools().get(f"{model.provider}/{name}"), ServerTool):
                return found
        if name not in self._portable_tools:
            portable = plugins.installed("modelhook.tools")
            if name not in portable:
                if model is not None:
                    self._load(model.provider)
                named = [each for each in self.tools() if model and each.startswith(f"{model.provider}/")]
                raise no_bare_tool(name, model.id if model else "This model", [*portable, *named])
            self._portable_tools[name] = as_tool(plugins.load(portable[name]))
        return self._portable_tools[name]

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings, what is in use and the program's definitions. Plugins load again."""
        added = {
            prefix: each.__name__ if inspect.ismodule(each) else each for prefix, each in self._added.items()
        }
        return _restore_registry, (self._configs, self._own, added, self._used_as)


default_registry = Registry()


def _restore_registry(
    configs: dict[str, Any], own: dict[Any, Any], added: dict[str, Any], used: tuple[Any, ...]
) -> Registry:
    registry = Registry()
    registry._configs = dict(configs)
    for key, each in own.items():
        moved = replace(each, registry=registry) if isinstance(each, Model) else each
        registry._own[key] = registry._defined[key] = moved
    for prefix, plugin in added.items():
        registry.add_plugin(prefix, import_module(plugin) if isinstance(plugin, str) else plugin)
    registry.use(*used)
    return registry


def _restore_model(registry: Registry | None, made: str | type[Model], fields: Any = None) -> Model:
    registry = registry or default_registry
    return registry.lookup_model(made) if isinstance(made, str) else made(**fields | {"registry": registry})


def config_for(model: Model, given: GenerationConfig | Mapping[str, Any] | None) -> GenerationConfig:
    return as_config(model.config_type, given, model.id)


_interceptors: list[Callable[[Model], Model]] = []


@contextmanager
def intercept(wrap: Callable[[Model], Model]) -> Iterator[None]:
    """For tests: inside the block, a model has the functions and capabilities of `wrap(model)`.

    That holds in every thread. `wrap` is called once for each model.
    """
    _interceptors.append(once := functools.cache(wrap))
    try:
        yield
    finally:
        _interceptors.remove(once)


def intercepted(model: Model) -> Model:
    for wrap in _interceptors:
        model = wrap(model)
    return model
