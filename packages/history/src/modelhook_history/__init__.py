"""Stored calls and conversations, in an SQLite file or in PostgreSQL.

history = modelhook_history.History("history.db")
modelhook.use(history)  # records every call
chat = history.chat("customer-7", "ollama/qwen3")  # a conversation that is saved at each step
"""

import modelhook

from ._chat import StoredChat
from ._errors import ConversationConflict, HistoryError
from ._history import History
from ._records import (
    AttemptRecord,
    CallRecord,
    CallSummary,
    Conversation,
    DayUsage,
    Filters,
    Pending,
    RejectionRecord,
    StepRecord,
    ToolRecord,
    as_data,
)
from ._shared import Shared

__all__ = [
    "AttemptRecord",
    "CallRecord",
    "CallSummary",
    "Conversation",
    "ConversationConflict",
    "DayUsage",
    "Filters",
    "History",
    "HistoryError",
    "Pending",
    "RejectionRecord",
    "Shared",
    "StepRecord",
    "StoredChat",
    "ToolRecord",
    "as_data",
]


@modelhook.hookimpl
def register_middleware(registry: modelhook.Registry) -> None:
    registry.define_middleware("history", "record", History())
