"""Live sessions: speech, text and images both ways over one lasting connection, with tools."""

from ._contract import LiveConnection, LiveSignal
from ._inbox import LiveChunk
from ._session import LiveSession

__all__ = ["LiveChunk", "LiveConnection", "LiveSession", "LiveSignal", "live"]

live = LiveSession
