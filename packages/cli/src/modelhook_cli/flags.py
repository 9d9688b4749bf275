"""For a plugin's command that takes flags as `modelhook run` does."""

from ._call.arguments import config_of
from ._call.tools import approved_names, tools_of
from ._plugins import WithToolsets

__all__ = ["WithToolsets", "approved_names", "config_of", "tools_of"]
