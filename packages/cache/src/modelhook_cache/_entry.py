"""A model turn as JSON text, and back."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace

from modelhook import (
    Adjustment,
    Citation,
    Event,
    Message,
    Model,
    Part,
    Served,
    ToolCall,
    dump_messages,
    load_messages,
)

_ENDING = ("reason", "raw", "unformatted", "allow_empty", "response_model")


def dump(events: Sequence[Event], ending: Served) -> str:
    """Pieces of text are kept as they came, with a null where a part stood."""
    parts = tuple(each for each in events if isinstance(each, Part))
    citations = tuple(each for each in events if isinstance(each, Citation))
    return json.dumps(
        {
            "pieces": [
                each if isinstance(each, str) else None for each in events if isinstance(each, str | Part)
            ],
            "parts": dump_messages([Message("model", parts, citations)]) if parts or citations else None,
            "adjustments": [(each.kind, each.message) for each in events if isinstance(each, Adjustment)],
            "ending": {name: getattr(ending, name) for name in _ENDING},
        }
    )


def load(text: str, model: Model) -> list[Event]:
    """Each tool call gets a new id, since an approval goes by id."""
    entry = json.loads(text)
    message = load_messages(entry["parts"])[0] if entry["parts"] else Message("model", ())
    parts = [
        replace(each, id=f"call_{os.urandom(12).hex()}") if isinstance(each, ToolCall) else each
        for each in reversed(message.parts)
    ]
    return [
        *(Adjustment(*each) for each in entry["adjustments"]),
        *(each if isinstance(each, str) else parts.pop() for each in entry["pieces"]),
        *message.citations,
        Served(**entry["ending"], model=model, capabilities=None if model.probe else model.capabilities),
    ]
