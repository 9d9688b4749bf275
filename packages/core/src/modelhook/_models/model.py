"""The contract between the core and a model."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from .._content.events import Event
from .._content.messages import Message
from .._tools.kinds import ServerTool, Tool
from .capabilities import Capabilities
from .config import EmbedConfig, GenerationConfig, as_config

if TYPE_CHECKING:
    from .live import Connect
    from .registry import Registry

C = TypeVar("C", bound=GenerationConfig, default=GenerationConfig, covariant=True)
E = TypeVar("E", bound=EmbedConfig, default=EmbedConfig, covariant=True)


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
        return {name: value for name, value in vars(self.config).items() if value is not None}

    def replace(self, **changes: Any) -> Request[C]:
        """A copy with some fields changed."""
        return type(self)(**vars(self) | changes)


Generate = Callable[[Request[Any]], AsyncIterator[Event] | Iterator[Event]]
"""A generation function: an async or plain generator."""
Handler = Callable[[Request[Any]], AsyncGenerator[Event, None]]
"""The rest of the way to the model, as middleware sees it."""
Middleware = Callable[[Request[Any], Handler], AsyncIterator[Event]]


@dataclass(frozen=True, slots=True)
class EmbedRequest(Generic[E]):
    """One batch of texts to embed."""

    model: Model
    texts: Sequence[str]
    config: E
    registry: Registry = field(repr=False)


@dataclass(frozen=True, slots=True)
class Embedder:
    """A model's embedding function, which returns one vector a text for at most `batch_size` texts."""

    function: Callable[[EmbedRequest[Any]], Awaitable[Sequence[Sequence[float]]]]
    config_type: type[EmbedConfig] = EmbedConfig
    batch_size: int = 100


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

    @property
    def id(self) -> str:
        """The full name, "provider/name"."""
        return f"{self.provider}/{self.name}"

    async def resolve_capabilities(self, registry: Registry | None = None) -> Capabilities:
        """The capabilities in force: the probe's answer, overridden by those that were set explicitly."""
        probe = intercepted(self).probe
        if probe is None:
            return self.capabilities
        return (await probe(self, registry or self.registry)).overridden_by(self.capabilities)

    def __repr__(self) -> str:
        return f"<Model {self.id}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.registry._reduce_model(self)


def config_for(model: Model, given: GenerationConfig | Mapping[str, Any] | None) -> GenerationConfig:
    return as_config(model.config_type, given, model.id)


_interceptors: list[Callable[[Model], Model]] = []


@contextmanager
def intercept(wrap: Callable[[Model], Model]) -> Iterator[None]:
    """For tests: inside the block, any model in any thread runs the functions of `wrap(model)`."""
    _interceptors.append(wrap)
    try:
        yield
    finally:
        _interceptors.remove(wrap)


def intercepted(model: Model) -> Model:
    for wrap in _interceptors:
        model = wrap(model)
    return model
