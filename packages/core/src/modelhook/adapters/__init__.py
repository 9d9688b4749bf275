"""Wrappers for a generation function, each giving it a capability that the model lacks.

Declare the capability too: `define_model(..., with_system_role(generate), capabilities=...)`.
"""

from .._models.model import events_of
from ._names import with_safe_names
from ._prompted import with_output_schema, with_system_role
from ._thinking import ThinkingSplitter
from ._tool_calling import with_tool_calling

__all__ = [
    "ThinkingSplitter",
    "events_of",
    "with_output_schema",
    "with_safe_names",
    "with_system_role",
    "with_tool_calling",
]
