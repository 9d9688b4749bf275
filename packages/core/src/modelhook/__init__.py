"""One call for any generative model, with tools."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
    from ._batch import *  # noqa: F403
    from ._chat import *  # noqa: F403
    from ._computer import *  # noqa: F403
    from ._config import *  # noqa: F403
    from ._embed import *  # noqa: F403
    from ._live import *  # noqa: F403
    from ._storage import *  # noqa: F403
else:
    # Names load on first use, so that `modelhook --help` and pytest's start-up pay for none of them.
    _EXPORTERS = ("._api", "._chat", "._config", "._storage", "._embed", "._batch", "._live", "._computer")

    def __getattr__(name):
        if name == "__all__":
            return [name for each in _EXPORTERS for name in _import_module(each, __name__).__all__]
        if name in ("adapters", "hookspecs", "http", "schema", "testing"):
            return _import_module(f".{name}", __name__)
        for each in () if name.startswith("_") else _EXPORTERS:
            if name in (module := _import_module(each, __name__)).__all__:
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'modelhook' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
