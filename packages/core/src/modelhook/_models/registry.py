"""Models, tools and provider settings, by name."""

from __future__ import annotations

import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

import pluggy

from .._base.errors import ConfigError, ModelhookError, PluginError, UnknownNameError
from .._base.names import no_bare_tool, unknown_name
from .._tools.binding import as_tool
from .._tools.kinds import ServerTool, Tool, Toolset
from . import plugins as _plugins
from .capabilities import Capabilities
from .config import GenerationConfig
from .model import Embedder, Generate, Model

if TYPE_CHECKING:
    from .live import Connect

S = TypeVar("S")
AnyTool = Tool | ServerTool | Toolset

_running_plugin: ContextVar[str | None] = ContextVar("running_plugin", default=None)
_loading = threading.RLock()


def _reset_lock() -> None:
    global _loading
    _loading = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock)


class ModelOptions(TypedDict, total=False):
    capabilities: Capabilities | None
    config_type: type[GenerationConfig]
    label: str
    probe: Callable[[Model, Registry], Awaitable[Capabilities]] | None
    embedder: Embedder | None
    live: Connect | None
    server: Callable[[Registry], str] | None


class Registry:
    """Holds models, tools and provider settings. Two registries share none of them."""

    def __init__(self) -> None:
        self._models: dict[tuple[str, str], Model] = {}
        self._tools: dict[tuple[str, str], AnyTool] = {}
        self._portable_tools: dict[str, AnyTool] = {}
        self._configs: dict[str, Any] = {}
        self._hooks: dict[str, pluggy.HookRelay] = {}
        self._plugins: dict[str, object] = {}
        self._installed: dict[str, list[EntryPoint]] = {}
        self._own_models: dict[tuple[str, str], Model] = {}  # the program's, as against a plugin's
        self._own_tools: dict[tuple[str, str], AnyTool] = {}

    def define_model(
        self, provider: str, name: str, generate: Generate | None = None, **options: Unpack[ModelOptions]
    ) -> Model:
        """Defines "provider/name", in place of any earlier definition."""
        _check_name(provider, name)
        if unknown := options.keys() - ModelOptions.__optional_keys__:
            raise ConfigError(f"define_model has no argument {min(unknown)!r}.")
        config_type = options.get("config_type", GenerationConfig)
        if not (isinstance(config_type, type) and issubclass(config_type, GenerationConfig)):
            raise ConfigError("config_type must be a class that extends modelhook.GenerationConfig.")
        capabilities = options.get("capabilities") or Capabilities()
        if not isinstance(capabilities, Capabilities):
            raise ConfigError("capabilities must be a modelhook.Capabilities.")
        model = Model(
            provider,
            name,
            generate,
            capabilities,
            config_type,
            options.get("label", name),
            self,
            options.get("probe"),
            options.get("embedder"),
            options.get("live"),
            options.get("server"),
        )
        return _define(self._models, self._own_models, (provider, name), model)

    def define_tool(self, provider: str, tool: AnyTool | Callable[..., Any], name: str | None = None) -> None:
        """Defines "provider/name". The name defaults to the tool's own."""
        tool = as_tool(tool)
        name = name or getattr(tool, "name", None) or ""
        _check_name(provider, name)
        _define(self._tools, self._own_tools, (provider, name), tool)

    def lookup_model(self, provider: str, name: str) -> Model:
        """The model "provider/name", from its plugin if it is not defined yet."""
        if model := self._models.get((provider, name)):
            return model
        self._load(provider)
        with _loading:
            if (provider, name) not in self._models and name:
                resolved = self.call_hook(provider, "resolve_model", name=name)
                if isinstance(resolved, Model):
                    self._models[provider, name] = resolved
        if model := self._models.get((provider, name)):
            return model
        raise unknown_name(
            "model", f"{provider}/{name}", [each.id for each in self.models()], self._prefixes()
        )

    def lookup_tool(self, name: str, model: Model | None = None) -> AnyTool:
        """The tool "plugin/tool". A bare name is the model's own built-in tool, or else a portable one."""
        provider, slash, bare = name.partition("/")
        if slash:
            if (provider, bare) not in self._tools:
                self._load(provider)
            if (provider, bare) not in self._tools:
                raise unknown_name("tool", name, list(self.tools()), self._prefixes())
            return self._tools[provider, bare]
        if model is not None and model.capabilities.server_tools:
            self._load(model.provider)
            if isinstance(own := self._tools.get((model.provider, name)), ServerTool):
                return own
        if name not in self._portable_tools:
            portable = _plugins.installed(_plugins.PORTABLE_TOOLS)
            if name not in portable:
                if model is not None:
                    self._load(model.provider)
                named = [each for each in self.tools() if model and each.startswith(f"{model.provider}/")]
                raise no_bare_tool(name, model.id if model else "This model", [*portable, *named])
            self._portable_tools[name] = as_tool(_plugins.load(portable[name]))
        return self._portable_tools[name]

    def models(self) -> list[Model]:
        """The models defined so far. No plugin is loaded."""
        return list(self._models.values())

    def tools(self) -> dict[str, AnyTool]:
        """The tools defined so far, by full name. No plugin is loaded."""
        return {f"{provider}/{name}": tool for (provider, name), tool in list(self._tools.items())}

    async def list_models(self, provider: str) -> list[Model]:
        """A provider's defined models, and those that it says it serves."""
        names = self.call_hook(provider, "list_models")
        defined = [model.name for model in self.models() if model.provider == provider]
        if not defined and provider not in self._hooks:
            raise unknown_name("provider", provider, [], self._prefixes())
        names = await names if inspect.isawaitable(names) else names
        return [self.lookup_model(provider, name) for name in dict.fromkeys([*(names or ()), *defined])]

    def configure(self, provider: str, config: object) -> None:
        """Sets a provider's settings for later calls. A plugin's `init` calls this."""
        self._configs[provider] = config

    def config(self, provider: str, cls: type[S]) -> S:
        """A provider's settings: those from `configure`, or else a new `cls()`."""
        config = self._configs.get(provider)
        if config is None:
            return cls()
        if not isinstance(config, cls):
            raise ConfigError(f"The settings of {provider} must be its own Config, not {type(config)}.")
        return config

    def add_plugin(self, prefix: str, plugin: object) -> None:
        """Loads a module or object with hooks, as if an entry point named `prefix` pointed at it."""
        hooks = _plugins.hooks_of(prefix, plugin)
        with _loading:
            if prefix in self._hooks:
                if (other := self._plugins[prefix]) is not plugin:
                    raise PluginError(f"{other!r} and {plugin!r} both claim the name {prefix!r}.")
                return
            try:
                self._run_hook(prefix, hooks.register_models)
                self._run_hook(prefix, hooks.register_tools)
            except BaseException:  # a plugin that fails leaves nothing behind
                for table, own in (self._models, self._own_models), (self._tools, self._own_tools):
                    for key in [key for key in list(table) if key[0] == prefix and key not in own]:
                        del table[key]
                raise
            self._plugins[prefix], self._hooks[prefix] = plugin, hooks

    def call_hook(self, prefix: str, hook: str, **arguments: Any) -> Any:
        """Calls one plugin's hook, loading the plugin first. Returns None if it is not installed."""
        hooks = self._load(prefix)
        return None if hooks is None else self._run_hook(prefix, getattr(hooks, hook), **arguments)

    def _run_hook(self, prefix: str, hook: pluggy.HookCaller, **arguments: Any) -> Any:
        token = _running_plugin.set(prefix)
        try:
            return hook(registry=self, **arguments)
        except ModelhookError:
            raise
        except Exception as error:
            raise PluginError(f"The plugin {prefix!r} failed in {hook.name}: {error!r}") from error
        finally:
            _running_plugin.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings and the program's own definitions. Plugins load again by name."""
        return _restore_registry, (self._configs, list(self._own_models.values()), self._own_tools)

    def _reduce_model(self, model: Model) -> tuple[Any, ...]:
        """A model takes along the settings of its own provider, and no other's."""
        key = model.provider, model.name
        config = self._configs.get(model.provider)
        registry = None if config is None and self is default_registry else Registry()
        if registry is not None and config is not None:
            registry.configure(model.provider, config)
        by_name = self._models.get(key) is model and key not in self._own_models
        fields = {name: value for name, value in vars(model).items() if name != "registry"}
        return _restore_model, (registry, key, None if by_name else type(model), None if by_name else fields)

    def _load(self, prefix: str) -> pluggy.HookRelay | None:
        if prefix not in self._hooks and prefix != _running_plugin.get():
            if prefix not in self._installed:
                self._installed = _plugins.installed(_plugins.PLUGINS)
            if prefix in self._installed:
                self.add_plugin(prefix, _plugins.load(self._installed[prefix]))
        return self._hooks.get(prefix)

    def _prefixes(self) -> list[str]:
        return sorted({*self._installed, *self._hooks, *(key[0] for key in [*self._models, *self._tools])})


def _define(table: dict[Any, S], own: dict[Any, S], key: tuple[str, str], value: S) -> S:
    """The program's own definition stands, whenever a plugin loads."""
    if _running_plugin.get() is None:
        own[key] = value
    table[key] = own.get(key, value)
    return table[key]


def _check_name(provider: str, name: str) -> None:
    if not provider or "/" in provider or not name:
        raise ConfigError(f"Cannot define {provider!r}, {name!r}: give a prefix without a slash, and a name.")
    if (plugin := _running_plugin.get()) not in (None, provider):
        raise PluginError(
            f"The plugin {plugin!r} defines {provider}/{name}, a name of the plugin {provider!r}."
        )


default_registry = Registry()


def _restore_registry(
    configs: dict[str, Any], models: list[Model], tools: dict[tuple[str, str], AnyTool]
) -> Registry:
    registry = Registry()
    registry._configs = dict(configs)
    registry._own_models = {(each.provider, each.name): replace(each, registry=registry) for each in models}
    registry._own_tools = dict(tools)
    registry._models, registry._tools = dict(registry._own_models), dict(tools)
    return registry


def _restore_model(
    registry: Registry | None, key: tuple[str, str], cls: type[Model] | None, fields: Any
) -> Model:
    registry = registry or default_registry
    return registry.lookup_model(*key) if cls is None else cls(**fields, registry=registry)


def define_model(
    provider: str,
    name: str,
    generate: Generate | None = None,
    *,
    registry: Registry | None = None,
    **options: Unpack[ModelOptions],
) -> Model:
    """Defines "provider/name" from a generation function, for a program that has no plugin package."""
    return (registry or default_registry).define_model(provider, name, generate, **options)


def lookup_model(provider: str, name: str, *, registry: Registry | None = None) -> Model:
    """The model "provider/name"."""
    return (registry or default_registry).lookup_model(provider, name)


def as_model(model: str | Model, registry: Registry | None) -> Model:
    if registry is not None and not isinstance(registry, Registry):
        raise ConfigError(f"registry= takes a modelhook.Registry, not {type(registry).__name__}.")
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or "/" not in model:
        installed = ", ".join(sorted(_plugins.installed(_plugins.PLUGINS))) or "none"
        raise UnknownNameError(f'Name a model as "provider/name", not {model!r}. Installed: {installed}.')
    provider, _, name = model.partition("/")
    return lookup_model(provider, name, registry=registry)
