"""Serves any modelhook model, with its tools, to OpenAI's clients and to the AI SDK's `useChat`."""

from ._app import create_app
from ._call.served import ServedModel
from ._ui.endpoint import ui_message_stream

__all__ = ["ServedModel", "create_app", "ui_message_stream"]
