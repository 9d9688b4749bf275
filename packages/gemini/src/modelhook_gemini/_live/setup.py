"""A request as the setup of a Live session. No I/O."""

import re
from dataclasses import dataclass
from typing import Literal, cast

from modelhook import (
    Adjustment,
    ConfigError,
    Media,
    Message,
    Part,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    UnsupportedError,
)

from .._builtins import given
from .._config import PREFIX, Config
from .._options import GenerationConfig
from .._traits import traits_of
from .._wire.body import build_body, built_ins, with_extra
from .._wire.encode import Encoder, Wire
from .openapi import openapi

Scheduling = Literal["blocking", "when_idle", "interrupt", "silent"]

_NOT_IN_LIVE = ("stop_sequences", "aspect_ratio", "image_size", "cached_content", "service_tier")
_TOOL_OPTIONS = {"behavior": ("blocking", "non_blocking"), "scheduling": ("when_idle", "interrupt", "silent")}
_NO_CLIENT = Adjustment("ignored_option", "Did not use http_client, which cannot open a WebSocket.")
_AS_TEXT = Adjustment("history_as_text", "Gave earlier tool calls as text, and left out other steps.")


@dataclass(frozen=True)
class _Habits:
    behaviors: tuple[str, ...] = ("non_blocking", "blocking")
    """Of tool calls. The first is the default."""
    schedules: bool = True
    needs_level: bool = False
    modalities: tuple[str, ...] = ("audio", "text")
    """The first is the default."""


_SPEAKS = ("audio",)
_BLOCKS = ("blocking", "non_blocking")
_HABITS = {
    r"3\.8-live-extended": _Habits(("non_blocking",), False, True, _SPEAKS),
    r"3\.8-live|-4-live": _Habits(modalities=_SPEAKS),
    r"3\.1-flash-live": _Habits(("blocking",), modalities=_SPEAKS),
    r"native-audio": _Habits(_BLOCKS, modalities=_SPEAKS),
    r"-2\.[05]-": _Habits(_BLOCKS),
    r"robotics|-transcribe": _Habits(modalities=("text",)),
}


class Setup:
    """`fields` are those of the setup message, `history` its context, and `notes` the changes made."""

    def __init__(self, request: Request[GenerationConfig], config: Config, handle: str | None) -> None:
        options, self._model = request.config, request.model.id
        habits = next((each for key, each in _HABITS.items() if re.search(key, self._model)), _Habits())
        if "-4-live" in self._model and options.thinking_level not in (None, "minimal"):
            habits = _Habits(("non_blocking",), False, modalities=_SPEAKS)
        self._habits = habits
        self.legacy = traits_of(request.model.name).legacy
        self._check(request)
        self.scheduling: dict[str, Scheduling] = {}
        """By tool, where it was asked for."""
        self._blocking: dict[str, bool] = {}
        self.notes = [] if config.http_client is None else [_NO_CLIENT]

        modalities = list(options.response_modalities or habits.modalities[:1])
        changes: Wire = {"response_modalities": modalities, "extra_body": None}
        if habits.needs_level and not options.thinking_level:
            changes["thinking_level"] = "low"
            self.notes.append(Adjustment("thinking_level", f"Chose low, since {self._model} needs a level."))
        system = [message for message in request.messages if message.role == "system"]
        shared = request.replace(messages=system, tools=(), config=options.model_copy(update=changes))
        body, notes = build_body(shared, config)
        self.notes += notes
        fields = {key: body[key] for key in body.keys() - {"contents", "toolConfig"}}
        if request.tools:
            declarations = [self._declaration(tool) for tool in request.tools]
            fields["tools"] = [*fields.get("tools", ()), {"functionDeclarations": declarations}]
        hearing = fields["generationConfig"].pop("audioTranscriptionConfig", {})
        fields |= {"inputAudioTranscription": hearing, "sessionResumption": given(handle=handle)}
        if "audio" in modalities:
            fields["outputAudioTranscription"] = {}
        self.fields = with_extra(fields, options.extra_body)

        earlier = [self._seed(each) for each in request.messages if each.role != "system" and not handle]
        seed = Encoder(config.issuer).conversation([each for each in earlier if each.parts])
        self.history = seed["contents"]

    def scheduling_of(self, tool: str) -> Scheduling:
        blocks = self._blocking.get(tool, self._habits.behaviors[0] == "blocking")
        return "blocking" if blocks else self.scheduling.get(tool, "when_idle")

    def _check(self, request: Request[GenerationConfig]) -> None:
        options, habits = request.config, self._habits
        for name in _NOT_IN_LIVE:
            if getattr(options, name):
                raise UnsupportedError(f"Gemini Live has no {name}. Leave it out.")
        if isinstance(options.voice, dict):
            raise UnsupportedError("Gemini Live speaks with one voice. Give its name as voice.")
        asked = options.response_modalities
        if asked and (len(asked) > 1 or asked[0] not in habits.modalities):
            raise UnsupportedError(
                f"{self._model} answers only in {' or '.join(habits.modalities)}. Leave out "
                "response_modalities: chunk.text has the words either way."
            )
        for tool in built_ins(request):
            if tool.declaration().keys() != {"googleSearch"}:
                raise UnsupportedError(
                    f"Gemini Live has no {tool.name}: its only built-in tool is web_search. Pass a function "
                    "that does the job, or use generate."
                )

    def _declaration(self, tool: Tool) -> Wire:
        asked = {key: str(value).lower() for key, value in tool.provider_options.get(PREFIX, {}).items()}
        for key, value in asked.items():
            if value not in _TOOL_OPTIONS.get(key, ()):
                known = "; ".join(f"{name}: {', '.join(values)}" for name, values in _TOOL_OPTIONS.items())
                raise ConfigError(
                    f"The tool {tool.name} cannot have {key}={value!r}. The options are {known}."
                )
        behavior, behaviors = asked.get("behavior"), self._habits.behaviors
        if scheduling := asked.get("scheduling"):
            if behavior == "blocking":
                raise ConfigError(f"The tool {tool.name} is blocking, so it cannot have a scheduling.")
            if not self._habits.schedules:
                raise UnsupportedError(f"{self._model} takes no scheduling for the tool {tool.name}.")
            self.scheduling[tool.name] = cast(Scheduling, scheduling)
            if behaviors[0] == "blocking":
                behavior = "non_blocking"
        if behavior and behavior not in behaviors:
            raise UnsupportedError(f"{self._model} makes only {behaviors[0]} calls, also to {tool.name}.")
        self._blocking[tool.name] = (behavior or behaviors[0]) == "blocking"
        try:
            parameters = openapi(tool.parameters)
        except UnsupportedError as error:
            raise UnsupportedError(f"Gemini Live cannot take the schema of {tool.name}: {error}.") from None
        return given(
            name=tool.name,
            description=tool.description,
            parameters=parameters,
            behavior=behavior and behavior.upper(),
        )

    def _seed(self, message: Message) -> Message:
        """Live models refuse or lose function calls as history, and take no media there but images."""
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, Text):
                parts.append(Text(part.text))
                continue
            if not isinstance(part, Media):
                self.notes.append(_AS_TEXT)
            if isinstance(part, ToolCall):
                parts.append(Text(f"[Called the tool {part.name} with {part.result(part.arguments).text}]"))
            elif isinstance(part, ToolResult):
                parts += Text(f"[The tool {part.name} returned: {part.text}]"), *part.media
            elif isinstance(part, Media):
                parts.append(part)
        for part in parts:
            if isinstance(part, Media) and not part.mime_type.startswith("image/"):
                raise UnsupportedError(f"Gemini Live takes no {part.mime_type} in messages=, only images.")
        return Message(message.role, tuple(parts))
