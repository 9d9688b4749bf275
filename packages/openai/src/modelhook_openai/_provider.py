"""The hooks for one prefix: "openai", or the name that a program gave to a server."""

from dataclasses import dataclass
from functools import cache, partial

import modelhook
from modelhook import Capabilities, Model, Registry

from . import _retrieval
from ._config import Api, Config, GenerationConfig
from ._generate import generate
from ._responses.builtins import CodeInterpreter, ImageGeneration, WebSearch
from ._server import Source

_IMAGES, _DOCUMENTS = ("image/*",), ("image/*", "application/pdf")
_ANYWHERE = Capabilities(
    multiturn=True,
    system_role=True,
    media_urls=True,
    tools=True,
    tool_choice=True,
    output_schema=True,
    embed=True,
    rerank=True,
)


@dataclass(frozen=True)
class Provider:
    prefix: str

    def define(
        self, registry: Registry, name: str, served_as: str, own: Config, can: Capabilities | None = None
    ) -> Model:
        source = Source(self.prefix, served_as, own)
        return registry.define_model(
            self.prefix,
            name,
            partial(generate, source),
            capabilities=_ANYWHERE.overridden_by(can),
            probe=partial(_probe, source),
            config_type=GenerationConfig,
            embedder=modelhook.Embedder(partial(_retrieval.embed, source), batch_bytes=300_000),
            reranker=modelhook.Reranker(partial(_retrieval.rerank, source)),
            server=source.url,
            vendor=source.vendor,
        )

    @modelhook.hookimpl
    def register_tools(self, registry: Registry) -> None:
        for tool in WebSearch, CodeInterpreter, ImageGeneration:
            registry.define_tool(self.prefix, tool(server=self.prefix))

    @modelhook.hookimpl
    def resolve_model(self, registry: Registry, name: str) -> Model:
        return self.define(registry, name, name, Config())

    @modelhook.hookimpl
    async def list_models(self, registry: Registry) -> list[str]:
        async with Source(self.prefix, "", Config()).server(registry).send("models") as response:
            listed = await response.json()
            return [each["id"] for each in (listed if isinstance(listed, list) else listed["data"] or ())]

    def __reduce__(self) -> tuple[object, ...]:
        return provider, (self.prefix,)


@cache
def provider(prefix: str) -> Provider:
    """One object for a prefix, since a registry takes the same plugin twice but not a second one."""
    return Provider(prefix)


async def _probe(source: Source, _model: Model, registry: Registry) -> Capabilities:
    """The protocols cannot tell what a model does, so this goes by the server, and sends nothing."""
    server = source.server(registry)
    free = source.own.base_url is None and registry.config(source.prefix, Config).free
    return _capabilities(server.api, server.address.vendor, server.is_hosted, free)


@cache
def _capabilities(api: Api, vendor: str | None, hosted: bool, free: bool) -> Capabilities:
    responses = api == "responses"
    return Capabilities(
        media=_DOCUMENTS if responses or vendor in ("openai", "openrouter", "mistral") else _IMAGES,
        tool_media=_DOCUMENTS if responses and vendor in ("openai", "azure") else False,
        tools_with_output=responses and hosted,  # local engines call no tool while a schema is set
        server_tools=responses,
        server_with_custom_tools=responses,
        free=free,
        reports_cost=vendor == "openrouter",
    )
