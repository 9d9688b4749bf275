"""A strict stand-in for the Gemini REST API, on loopback, with scripted replies."""

from .replies import Turn, call, heard, server_tool, speech
from .service import StandIn
from .storage import Indexing
from .vectors import embedding
from .wire import Raw, Request

__all__ = [
    "Indexing",
    "Raw",
    "Request",
    "StandIn",
    "Turn",
    "call",
    "embedding",
    "heard",
    "server_tool",
    "speech",
]
