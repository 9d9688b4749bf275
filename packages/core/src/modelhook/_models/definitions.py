"""The part of a registry that knows no model: a table of names, which plugins fill on first use."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from importlib.metadata import EntryPoint
from typing import Any, Literal, Self, TypeVar

import pluggy

from .. import plugins
from .._base.errors import ConfigError, ModelhookError, PluginError
from .._base.names import unknown_name
from .._tools.binding import as_tool
from .._tools.kinds import ServerTool, Tool, Toolset
from .hooks import hooks_of

T = TypeVar("T")
Kind = Literal["model", "tool", "middleware", "loader"]
AnyTool = Tool | ServerTool | Toolset
Loader = Callable[[str], Any]
"""A plain or async function from the REF of "SCHEME:REF" to one attachment or several."""

_REGISTERING = ("register_models", "register_tools", "register_middleware", "register_loaders")
_running_plugin: ContextVar[str | None] = ContextVar("running_plugin", default=None)
_changing = threading.RLock()


def _reset_lock() -> None:
    global _changing
    _changing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock)


class Definitions:
    def __init__(self) -> None:
        self.used: tuple[Any, ...] = ()
        """The middleware and observers that `use` has turned on, outermost first."""
        self._used_as: tuple[Any, ...] = ()  # each of those as it was given: by name, or itself
        self._defined: dict[tuple[Kind, str], Any] = {}
        self._own: dict[tuple[Kind, str], Any] = {}  # the program's, as against a plugin's
        self._configs: dict[str, Any] = {}
        self._loaded: dict[str, tuple[object, pluggy.HookRelay]] = {}
        self._added: dict[str, object] = {}  # the plugins that no entry point would find again
        self._installed: dict[str, list[EntryPoint]] = {}

    def define_tool(self, provider: str, tool: AnyTool | Callable[..., Any], name: str | None = None) -> None:
        """Defines "provider/name". The name defaults to the tool's own."""
        tool = as_tool(tool)
        self._define("tool", provider, name or getattr(tool, "name", None) or "", tool)

    def tools(self) -> dict[str, AnyTool]:
        """The tools defined so far, by full name. No plugin is loaded."""
        return self._all("tool")

    def define_middleware(self, prefix: str, name: str, middleware: object) -> None:
        """Defines "prefix/name" as a middleware function or an `Observer`. It does nothing until used."""
        self._define("middleware", prefix, name, _checked_middleware(middleware))

    def lookup_middleware(self, name: str) -> Any:
        """The middleware or observer "prefix/name", from its plugin if it is not defined yet."""
        return self._lookup("middleware", name)

    def middleware(self) -> dict[str, Any]:
        """The middleware and observers defined so far, by full name. No plugin is loaded."""
        return self._all("middleware")

    def use(self, *middleware: object) -> AbstractContextManager[object]:
        """Turns middleware and observers on for every later call on this registry, in any thread.

        Give each by its name, "prefix/name", or as the object. They stay on until `stop_using`. If the
        result is used in a `with` statement, they stay on until that block ends.
        """
        if (plugin := _running_plugin.get()) is not None:
            raise PluginError(f"The plugin {plugin!r} turns middleware on. Only the program may do that.")
        undo = ExitStack()
        resolved = self._resolved(middleware)
        with _changing:
            for given, each in zip(middleware, resolved, strict=True):
                if each not in self.used:
                    self.used += (each,)
                    self._used_as += (given,)
                    undo.callback(self.stop_using, each)
        return undo

    def stop_using(self, *middleware: object) -> None:
        """Turns off what `use` turned on. A call that is under way keeps it."""
        ended = [*middleware, *self._resolved(middleware)]
        with _changing:
            pairs = zip(self._used_as, self.used, strict=True)
            kept = [(given, each) for given, each in pairs if given not in ended and each not in ended]
            self._used_as = tuple(given for given, _ in kept)
            self.used = tuple(each for _, each in kept)

    def _resolved(self, given: tuple[object, ...]) -> list[Any]:
        return [
            self.lookup_middleware(each) if isinstance(each, str) else _checked_middleware(each)
            for each in given
        ]

    def define_loader(self, scheme: str, loader: Loader) -> None:
        """Has `loader(REF)` turn "scheme:REF" into attachments. A plugin's scheme is its prefix."""
        if not callable(loader):
            raise ConfigError(f"A loader is a function, not {type(loader).__name__}.")
        self._define("loader", scheme, None, loader)

    def lookup_loader(self, scheme: str) -> Loader:
        """The loader of "scheme:REF", from its plugin if it is not defined yet."""
        loader: Loader = self._lookup("loader", scheme)
        return loader

    def loaders(self) -> dict[str, Loader]:
        """The loaders defined so far, by scheme. No plugin is loaded."""
        return self._all("loader")

    def configure(self, provider: str, config: object) -> None:
        """Sets a provider's settings for later calls. A plugin's `init` calls this."""
        self._configs[provider] = config

    def config(self, provider: str, cls: type[T]) -> T:
        """A provider's settings: those from `configure`, or else a new `cls()`."""
        config = self._configs.get(provider)
        if config is None:
            return cls()
        if not isinstance(config, cls):
            raise ConfigError(f"The settings of {provider} must be its own Config, not {type(config)}.")
        return config

    def add_plugin(self, prefix: str, plugin: object) -> None:
        """Loads a module or object with hooks, as if an entry point named `prefix` pointed at it."""
        self._register(prefix, plugin)
        self._added[prefix] = plugin

    def _register(self, prefix: str, plugin: object) -> None:
        hooks = hooks_of(prefix, plugin)
        with _changing:
            if prefix in self._loaded:
                if (other := self._loaded[prefix][0]) is not plugin:
                    raise PluginError(f"{other!r} and {plugin!r} both claim the name {prefix!r}.")
                return
            try:
                for name in _REGISTERING:
                    self._run_hook(prefix, getattr(hooks, name))
            except BaseException:  # a plugin that fails leaves nothing behind
                for key in list(self._defined):
                    if _prefix(key[1]) == prefix and key not in self._own:
                        del self._defined[key]
                raise
            self._loaded[prefix] = plugin, hooks

    def load_plugin(self, prefix: str) -> list[str]:
        """Loads a plugin now, and returns the names of its hooks. One that is not installed has none."""
        hooks = self._load(prefix)
        return [name for name, hook in vars(hooks).items() if hook.get_hookimpls()] if hooks else []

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

    def _load(self, prefix: str) -> pluggy.HookRelay | None:
        if prefix not in self._loaded and prefix != _running_plugin.get():
            if prefix not in self._installed:
                self._installed = plugins.installed()
            if prefix in self._installed:
                self._register(prefix, plugins.load(self._installed[prefix]))
        return self._loaded[prefix][1] if prefix in self._loaded else None

    def _define(self, kind: Kind, prefix: str, name: str | None, value: T) -> T:
        """The program's own definition stands, whenever a plugin loads."""
        if not prefix or "/" in prefix or name == "":
            raise ConfigError(
                f"Cannot define {prefix!r}, {name!r}: give a prefix without a slash, and a name."
            )
        key = kind, prefix if name is None else f"{prefix}/{name}"
        if (plugin := _running_plugin.get()) is None:
            self._own[key] = value
        elif plugin != prefix:
            raise PluginError(f"The plugin {plugin!r} defines {key[1]}, a name of the plugin {prefix!r}.")
        self._defined[key] = value = self._own.get(key, value)
        return value

    def _lookup(self, kind: Kind, name: str, resolve: Callable[[str], Any] | None = None) -> Any:
        """`resolve` may make what is still not defined once its plugin has loaded."""
        if (kind, name) not in self._defined:
            self._load(_prefix(name))
            with _changing:
                if resolve and (kind, name) not in self._defined and (made := resolve(name)):
                    self._defined[kind, name] = made
            if (kind, name) not in self._defined:
                raise unknown_name(kind, name, list(self._all(kind)), self._prefixes())
        return self._defined[kind, name]

    def _all(self, kind: Kind) -> dict[str, Any]:
        return {name: value for (each, name), value in list(self._defined.items()) if each == kind}

    def _prefixes(self) -> list[str]:
        return sorted({*self._installed, *self._loaded, *(_prefix(name) for _, name in list(self._defined))})

    def _for_provider(self, provider: str) -> Self:
        """A registry with what one provider's model needs: its settings, and the middleware in use."""
        small = type(self)()
        needed = {provider, *(_prefix(each) for each in self._used_as if isinstance(each, str))}
        small._configs = {name: each for name, each in self._configs.items() if name in needed}
        small._added = {name: each for name, each in self._added.items() if name in needed}
        small._own = {
            key: each for key, each in self._own.items() if key[0] == "middleware" and key[1] in self._used_as
        }
        small._used_as = self._used_as
        return small


def _prefix(name: str) -> str:
    return name.partition("/")[0]


def _checked_middleware(given: T) -> T:
    if isinstance(given, type) or not (callable(given) or hasattr(given, "ended")):
        raise ConfigError(
            f"Middleware is a function, an Observer or an instance such as Retry(), not {given!r}."
        )
    return given
