from modelhook import ModelhookError


class HistoryError(ModelhookError):
    """The database could not be opened, read or written."""


class ConversationConflict(ModelhookError):
    """Another call is using this conversation, or has already done what was asked. Nothing was changed."""
