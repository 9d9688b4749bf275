"""A request as the body of generateContent. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from modelhook import (
    Adjustment,
    ConfigError,
    Media,
    Message,
    Request,
    Tool,
    ToolResult,
    UnsupportedError,
    http,
)

from .._builtins import GeminiTool, given
from .._cache import HELD, Cache, checksum
from .._config import Config
from .._options import GenerationConfig
from .._traits import Traits, traits_of
from .encode import Encoder, Wire
from .schema import translate
from .speech import directed, speech_config, turns
from .transcripts import transcription_config

MAX_FUNCTIONS = 512
_MAX_INLINE_PDF_BYTES = 50_000_000
_SAMPLING = {"temperature": "temperature", "top_p": "topP", "top_k": "topK"}


def build_body(
    request: Request[GenerationConfig], config: Config, uploads: Mapping[int, str] | None = None
) -> tuple[Wire, list[Adjustment]]:
    """The body, and the changes that it took."""
    options, traits = request.options, traits_of(request.model.name)
    encoder = Encoder(
        config.issuer,
        signs=not traits.legacy,
        takes_steps=not traits.legacy or request.model.capabilities.server_with_custom_tools,
        is_action=partial(is_action, request),
        uploads=uploads,
        as_base64=http.Base64,
    )
    body = encoder.conversation(request.messages)
    notes = list(encoder.notes)
    if request.tools or request.server_tools:
        body |= _tools(request, bool(config.vertex))
    if traits.speaks:
        _fit_script(body["contents"], request.config, traits, notes)
    if generation := _generation_config(request, traits, bool(config.vertex), notes):
        body["generationConfig"] = generation
    if safety := options.get("safety_settings"):
        body["safetySettings"] = [
            {"category": f"HARM_CATEGORY_{category.upper()}", "threshold": threshold.upper()}
            for category, threshold in safety.items()
        ]
    if cache := options.get("cached_content"):
        _leave_to_cache(body, cache)
    if (tier := options.get("service_tier")) and not config.vertex:  # Vertex AI takes it in a header
        body["serviceTier"] = tier
    return with_extra(body, options.get("extra_body")), notes


def _fit_script(
    contents: list[Wire], options: GenerationConfig, traits: Traits, notes: list[Adjustment]
) -> None:
    for content in contents:
        script = "\n".join(part["text"] for part in content["parts"] if "text" in part)
        spoken = turns(script, options, notes) if traits.reads_every_word else directed(script, options)
        content["parts"] = [*spoken, *(part for part in content["parts"] if "text" not in part)]


def _leave_to_cache(body: Wire, cache: Cache | str) -> None:
    """Takes out the system message and tools, which have to be the ones that the cache holds."""
    for key, what in HELD.items():
        if key not in body:
            continue
        if isinstance(cache, str):
            raise UnsupportedError(
                "With cached_content, the tools and system message belong in the cache. To run its "
                "functions, give the Cache from Caches().get(name) in place of the name."
            )
        if checksum(body.pop(key)) not in cache.checksums:
            raise UnsupportedError(
                f"This call differs from its cache in the {what}. Those belong in the cache, so make one "
                "that has them."
            )


def too_large_to_inline(messages: Sequence[Message], config: Config) -> list[Media]:
    """The media that does not fit in the request. Earlier media goes first, so the choice is stable."""
    room, left_over = config.inline_limit, []
    for part in [part for each in messages for part in each.parts if type(part) in (Media, ToolResult)]:
        for media in part.media if isinstance(part, ToolResult) else (part,):
            if isinstance(media, Media) and (size := len(media.data or b"")):
                if size > room or (size > _MAX_INLINE_PDF_BYTES and media.mime_type == "application/pdf"):
                    left_over.append(media)
                else:
                    room -= size
    return left_over


def with_extra(body: Wire, extra: Wire | None) -> Wire:
    """The body with `extra_body` merged in. Its `tools` join the others, which would else be lost."""
    if not extra:
        return body
    extra = _respelt(extra, body)
    if isinstance(extra.get("tools"), list):
        extra["tools"] = [*body.get("tools", ()), *extra["tools"]]
    return http.merge(body, extra)


def _respelt(extra: Mapping[str, Any], body: Wire) -> Wire:
    """Google takes snake_case too, so `generation_config` has to meet the body's `generationConfig`."""
    ours = {key.lower(): key for key in body}
    respelt = {ours.get(key.replace("_", ""), key): value for key, value in extra.items()}
    for key, value in respelt.items():
        if isinstance(value, Mapping) and isinstance(body.get(key), dict):
            respelt[key] = _respelt(value, body[key])
    return respelt


def is_action(request: Request[Any], name: str) -> bool:
    """Whether the server declared this function by itself, as it does for Computer Use."""
    return offers_actions(request) and all(tool.name != name for tool in request.tools)


def offers_actions(request: Request[Any]) -> bool:
    return any(tool.client_tool() for tool in request.server_tools)


def built_ins(request: Request[Any]) -> list[GeminiTool]:
    for tool in request.server_tools:
        if not isinstance(tool, GeminiTool):
            raise ConfigError(f"{type(tool).__name__} must extend modelhook_gemini.GeminiTool.")
    return list(request.server_tools)  # type: ignore[arg-type]


def _tools(request: Request[Any], vertex: bool) -> Wire:
    server_tools = built_ins(request)
    tools = [tool.declaration() for tool in server_tools]
    _check_built_ins(tools, vertex)
    settings = {key: value for tool in server_tools for key, value in tool.tool_config().items()}
    if request.model.capabilities.server_with_custom_tools and any(tool.needs_flag for tool in server_tools):
        settings["includeServerSideToolInvocations"] = True
    if len(request.tools) > MAX_FUNCTIONS:
        raise UnsupportedError(f"Gemini takes at most {MAX_FUNCTIONS} functions, not {len(request.tools)}.")
    if request.tools:
        tools.append({"functionDeclarations": list(_declarations(request.tools))})
        # "auto" sends no mode, since AUTO is refused beside built-in tools.
        if (choice := request.tool_choice) != "auto":
            names = None if choice in ("none", "required") else [choice]
            mode = "NONE" if choice == "none" else "ANY"
            settings["functionCallingConfig"] = given(mode=mode, allowedFunctionNames=names)
    return given(tools=tools, toolConfig=settings or None)


def _check_built_ins(declarations: list[Wire], vertex: bool) -> None:
    kinds = {kind: options for each in declarations for kind, options in each.items()}
    if len(kinds) < len(declarations):
        raise ConfigError("A built-in tool is given twice, with different options. Give it once.")
    search = kinds.get("googleSearch", {})
    if "fileSearch" in kinds and kinds.keys() & {"googleSearch", "urlContext"}:
        raise UnsupportedError(
            "Gemini refuses FileSearch beside GoogleSearch or UrlContext. Use them in separate calls."
        )
    if vertex and "fileSearch" in kinds:
        raise UnsupportedError("Vertex AI has no FileSearch. Use the Gemini Developer API for it.")
    if vertex and "timeRangeFilter" in search:
        raise UnsupportedError("On Vertex AI, GoogleSearch takes no since or until.")
    if not vertex and "excludeDomains" in search:
        raise UnsupportedError("GoogleSearch takes exclude_domains only on Vertex AI.")


def _declarations(tools: Iterable[Tool]) -> Iterator[Wire]:
    for tool in tools:
        schema = tool.parameters if "type" in tool.parameters else {"type": "object", **tool.parameters}
        yield {"name": tool.name, "description": tool.description, "parametersJsonSchema": translate(schema)}


def _generation_config(
    request: Request[GenerationConfig], traits: Traits, vertex: bool, notes: list[Adjustment]
) -> Wire:
    config: Wire = {"responseModalities": ["AUDIO"]} if traits.speaks else {}
    if request.output_schema is not None:
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = translate(request.output_schema)
    if not request.options:
        return config
    options = request.config
    for option, key in _SAMPLING.items():
        if (value := getattr(options, option)) is None:
            continue
        if traits.ignores(option, vertex=vertex):
            notes.append(
                Adjustment("ignored_option", f"Left out {option}, which {request.model.id} ignores.")
            )
        else:
            config[key] = value
    _check_thinking(options, traits, request.model.id)
    if options.speech_style and not traits.speaks:
        raise UnsupportedError(f"{request.model.id} has no speech_style. That is for the -tts models.")
    language = options.language_code if traits.transcribes else None
    return config | given(
        audioTranscriptionConfig=transcription_config(options, language),
        maxOutputTokens=options.max_output_tokens,
        stopSequences=options.stop_sequences,
        seed=options.seed,
        thinkingConfig=thinking_config(options),
        responseModalities=[each.upper() for each in options.response_modalities or ()] or None,
        imageConfig=given(aspectRatio=options.aspect_ratio, imageSize=options.image_size) or None,
        speechConfig=None if language else speech_config(options),
        mediaResolution=options.media_resolution and f"MEDIA_RESOLUTION_{options.media_resolution.upper()}",
    )


def _check_thinking(options: GenerationConfig, traits: Traits, model: str) -> None:
    level, levels = options.thinking_level, traits.thinking_levels
    if level and levels is not None and level not in levels:
        fix = f"Its levels are {', '.join(levels)}." if levels else "Use thinking_budget, or leave it out."
        raise UnsupportedError(f"{model} has no thinking_level {level!r}. {fix}")
    if options.thinking_budget is not None and not traits.takes_budget:
        raise UnsupportedError(f"{model} takes no thinking_budget. Use thinking_level.")


def thinking_config(options: GenerationConfig) -> Wire | None:
    level = options.thinking_level and options.thinking_level.upper()
    budget, include = options.thinking_budget, options.include_thoughts
    return given(thinkingLevel=level, thinkingBudget=budget, includeThoughts=include) or None
