"""One call for any generative model, with tools."""

from importlib import import_module
from types import ModuleType

from . import hookspecs, plugins, schema
from ._api.agent import agent
from ._api.batch import AsyncBatch, Batch, abatch, batch
from ._api.batching import BatchResult
from ._api.chat import Chat
from ._api.embed import aembed, embed
from ._api.generate import Options, agenerate, astream, generate, stream
from ._api.live.inbox import LiveChunk
from ._api.live.session import LiveSession, live
from ._api.load import aload_attachments, load_attachments
from ._api.rerank import Ranked, arerank, rerank
from ._api.results import Results
from ._api.stream import AsyncStream, Stream
from ._base.background import BackgroundLoop
from ._base.errors import (
    AuthError,
    BlockedError,
    BudgetError,
    ConfigError,
    ContextLengthError,
    DeadlineError,
    IncompleteReplyError,
    InputError,
    MalformedReplyError,
    ModelhookError,
    NetworkError,
    NotFoundError,
    NotStarted,
    OutputError,
    PluginError,
    ProviderError,
    RateLimitError,
    ReplyError,
    ToolError,
    TurnLimitError,
    UnknownNameError,
    UnsupportedError,
)
from ._base.exact_json import dump_json, parse_json
from ._base.sync import run_sync
from ._content.events import Adjustment, Event, Finish, Usage
from ._content.messages import Message, Prompt
from ._content.parts import (
    Citation,
    Media,
    Opaque,
    Part,
    ProviderData,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from ._content.storage import dump_messages, load_messages
from ._content.tokens import estimate_tokens
from ._engine.approval import Approve, Approver, Decline
from ._engine.budget import Budget
from ._engine.compact import Compact
from ._engine.conversation import OnChange
from ._engine.cost import cost_of
from ._engine.middleware import Fallback, RateLimit, Retry
from ._engine.reply import Chunk, Reply
from ._engine.scope import current_call
from ._engine.steps import Attempt, Call, Observer, Rejection, Step, ToolRun
from ._engine.toolbox import ToolLike
from ._models.capabilities import Capabilities
from ._models.config import EmbedConfig, GenerationConfig, RerankConfig
from ._models.definitions import Loader
from ._models.live import LiveConnection, LiveSignal
from ._models.model import (
    Embedder,
    EmbedRequest,
    Generate,
    Handler,
    Middleware,
    Model,
    Registry,
    Request,
    Reranker,
    RerankRequest,
    default_registry,
    intercept,
)
from ._models.registry import define_model, lookup_model, stop_using, use
from ._models.turn import Served
from ._tools.binding import as_tool
from ._tools.computer import Computer, Screenshot, WebComputer
from ._tools.errors import ApprovalRequired, ToolFailed
from ._tools.kinds import ServerTool, Tool, ToolContext, ToolOutput, Toolset, tool
from .hookspecs import hookimpl

__all__ = [
    "Adjustment",
    "ApprovalRequired",
    "Approve",
    "Approver",
    "AsyncBatch",
    "AsyncStream",
    "Attempt",
    "AuthError",
    "BackgroundLoop",
    "Batch",
    "BatchResult",
    "BlockedError",
    "Budget",
    "BudgetError",
    "Call",
    "Capabilities",
    "Chat",
    "Chunk",
    "Citation",
    "Compact",
    "Computer",
    "ConfigError",
    "ContextLengthError",
    "DeadlineError",
    "Decline",
    "EmbedConfig",
    "EmbedRequest",
    "Embedder",
    "Event",
    "Fallback",
    "Finish",
    "Generate",
    "GenerationConfig",
    "Handler",
    "IncompleteReplyError",
    "InputError",
    "LiveChunk",
    "LiveConnection",
    "LiveSession",
    "LiveSignal",
    "Loader",
    "MalformedReplyError",
    "Media",
    "Message",
    "Middleware",
    "Model",
    "ModelhookError",
    "NetworkError",
    "NotFoundError",
    "NotStarted",
    "Observer",
    "OnChange",
    "Opaque",
    "Options",
    "OutputError",
    "Part",
    "PluginError",
    "Prompt",
    "ProviderData",
    "ProviderError",
    "Ranked",
    "RateLimit",
    "RateLimitError",
    "Registry",
    "Rejection",
    "Reply",
    "ReplyError",
    "Request",
    "RerankConfig",
    "RerankRequest",
    "Reranker",
    "Results",
    "Retry",
    "Screenshot",
    "Served",
    "ServerTool",
    "ServerToolCall",
    "ServerToolResult",
    "Step",
    "Stream",
    "Text",
    "Thinking",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolFailed",
    "ToolLike",
    "ToolOutput",
    "ToolResult",
    "ToolRun",
    "Toolset",
    "TurnLimitError",
    "UnknownNameError",
    "UnsupportedError",
    "Usage",
    "WebComputer",
    "abatch",
    "aembed",
    "agenerate",
    "agent",
    "aload_attachments",
    "arerank",
    "as_tool",
    "astream",
    "batch",
    "cost_of",
    "current_call",
    "default_registry",
    "define_model",
    "dump_json",
    "dump_messages",
    "embed",
    "estimate_tokens",
    "generate",
    "hookimpl",
    "hookspecs",
    "intercept",
    "live",
    "load_attachments",
    "load_messages",
    "lookup_model",
    "parse_json",
    "plugins",
    "rerank",
    "run_sync",
    "schema",
    "stop_using",
    "stream",
    "tool",
    "use",
]

for _exported in map(globals().get, __all__):
    if isinstance(_exported, type) and issubclass(_exported, Exception):
        _exported.__module__ = __name__  # a traceback shows the name to catch


def __getattr__(name: str) -> ModuleType:
    """What only plugins need loads on first use."""
    if name not in ("adapters", "http", "testing"):
        raise AttributeError(f"module 'modelhook' has no attribute {name!r}")
    return import_module(f".{name}", __name__)
