"""Models for tests: `mock/echo`, and scripted models that keep the requests they got."""

import modelhook

from ._live import ScriptedLive, scripted_live
from ._provider import Config, GenerationConfig, define_model, init, model
from ._record import RecordingError, recording
from ._scripted import Scripted, scripted

__all__ = [
    "Config",
    "GenerationConfig",
    "RecordingError",
    "Scripted",
    "ScriptedLive",
    "define_model",
    "init",
    "model",
    "recording",
    "scripted",
    "scripted_live",
]


@modelhook.hookimpl
def register_models(registry: modelhook.Registry) -> None:
    define_model("echo", registry=registry)
