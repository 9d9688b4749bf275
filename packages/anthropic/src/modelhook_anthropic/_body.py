"""A request as the body of a message. No I/O."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from modelhook import Adjustment, InputError, Request, Tool, UnsupportedError, http

from . import _schema
from ._builtins import AnthropicTool, cites_documents
from ._config import PREFIX, GenerationConfig, Json, given
from ._messages import Conversation
from ._traits import LONGEST_WHOLE_REPLY, Traits, traits_of

_DEFAULT_BUDGET = 8192
_LEAST_BUDGET = 1024
_ROOM_FOR_TOP_EFFORT = 64_000
_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}
_PROMPTED = Adjustment("output_schema", "Asked for the output schema in the prompt.")


@dataclass
class Encoded:
    body: Json
    notes: list[Adjustment]
    parameter_names: dict[str, dict[str, str]]
    """For each tool, its own name for each parameter that went out under an alias."""


def encode(request: Request[GenerationConfig], issuer: str, *, enforce_schema: bool = True) -> Encoded:
    config, traits = request.config, traits_of(request.model.name)
    aliases: dict[str, dict[str, str]] = {}
    tools = [_function(tool, aliases) for tool in _offered(request, traits)] + _built_ins(request)
    conversation = Conversation(request.messages, issuer, cites_documents(request), aliases)
    notes = conversation.notes
    if not conversation.turns or (
        conversation.turns[-1]["role"] != "user" and request.messages[-1].role == "user"
    ):
        raise InputError("The prompt is only white space, which Anthropic refuses.")
    thinking = _thinking(request, traits)
    body = given(
        model=request.model.name,
        max_tokens=_max_tokens(config, traits, thinking),
        messages=conversation.turns,
        tools=tools or None,
        thinking=thinking,
        stop_sequences=config.stop_sequences or None,
        service_tier=config.service_tier,
        **_sampling(request, traits, thinking, notes),
    )
    if tools and (choice := request.tool_choice) != "auto":
        if choice != "none" and traits.claude and thinking and "budget_tokens" in thinking:
            raise UnsupportedError(f"{request.model.id} cannot think when a tool is forced. Leave one out.")
        body["tool_choice"] = _CHOICES.get(choice, {"type": "tool", "name": choice})
    output_format = _output_format(request, traits, enforce_schema, conversation)
    if output := given(effort=config.effort, format=output_format):
        body["output_config"] = output
    if conversation.container and any(each.get("type", "").startswith("code_execution") for each in tools):
        body["container"] = conversation.container
    if marker := _cache_marker(request):
        body["cache_control"] = marker
        _mark_shared_prefixes(request, conversation, marker)
    if system := conversation.system:
        body["system"] = system[0]["text"] if len(system) == 1 and not marker else system
    if request.stream or body["max_tokens"] > LONGEST_WHOLE_REPLY:
        body["stream"] = True
    names = {tool: {alias: name for name, alias in each.items()} for tool, each in aliases.items()}
    return Encoded(http.merge(body, config.extra_body), notes, names)


def _offered(request: Request[GenerationConfig], traits: Traits) -> Sequence[Tool]:
    """Other servers ignore "none" and a tool's name, so they get only the tools that may be called."""
    if traits.claude or request.tool_choice in ("auto", "required"):
        return request.tools
    return [tool for tool in request.tools if tool.name == request.tool_choice != "none"]


def _function(tool: Tool, aliases: dict[str, dict[str, str]]) -> Json:
    parameters, changed = _schema.parameters(tool.parameters)
    if changed:
        aliases[tool.name] = changed
    options = tool.provider_options.get(PREFIX, {})
    if options.get("strict"):
        parameters = _schema.enforceable({"additionalProperties": False, **parameters}) or parameters
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, "input_schema": parameters, **options}


def _built_ins(request: Request[GenerationConfig]) -> list[Json]:
    declared = []
    for tool in request.server_tools:
        if not isinstance(tool, AnthropicTool):
            raise UnsupportedError(f"The built-in tool {tool.name} must extend AnthropicTool.")
        declared.append(tool.declaration(request))
    return declared


def _thinking(request: Request[GenerationConfig], traits: Traits) -> Json | None:
    config, name = request.config, request.model.id
    budget, limit = config.thinking_budget, config.max_output_tokens
    if config.think is False:
        if traits.thinking_off is None:
            raise UnsupportedError(f'{name} always thinks. For the least, set effort="low".')
        return {"type": traits.thinking_off}
    if budget is None:
        if not config.think:
            return None
        if traits.thinks_adaptively:
            return {"type": "adaptive", "display": "summarized"}
        budget = _DEFAULT_BUDGET if limit is None else max(_LEAST_BUDGET, min(_DEFAULT_BUDGET, limit // 2))
    if not traits.takes_budget:
        raise UnsupportedError(f"{name} takes no thinking_budget. Set think=True and effort.")
    if traits.claude and limit is not None and limit <= budget:
        raise UnsupportedError(f"To think for {budget} tokens, {name} needs a larger max_output_tokens.")
    return {"type": "enabled", "budget_tokens": budget}


def _max_tokens(config: GenerationConfig, traits: Traits, thinking: Json | None) -> int:
    if config.max_output_tokens:
        return config.max_output_tokens
    if traits.claude and config.effort in ("xhigh", "max"):
        return _ROOM_FOR_TOP_EFFORT
    budget: int = (thinking or {}).get("budget_tokens", 0)
    return max(traits.max_tokens, budget + 4096)


def _sampling(
    request: Request[GenerationConfig], traits: Traits, thinking: Json | None, notes: list[Adjustment]
) -> Json:
    config = request.config
    options = given(temperature=config.temperature, top_p=config.top_p, top_k=config.top_k, seed=config.seed)
    thinks = traits.claude and thinking is not None and thinking["type"] in ("enabled", "adaptive")
    for option, value in list(options.items()):
        if option == "seed" or not traits.takes_sampling:
            when = ""
        elif thinks and not (option != "top_k" and (0.95 if option == "top_p" else 1) <= value <= 1):
            when = " while it thinks"
        elif option == "top_p" and traits.claude and "temperature" in options:
            when = " beside temperature"
        else:
            continue
        del options[option]
        notes.append(
            Adjustment("ignored_option", f"Left out {option}, which {request.model.id} refuses{when}.")
        )
    return options


def _output_format(
    request: Request[GenerationConfig], traits: Traits, enforce: bool, conversation: Conversation
) -> Json | None:
    """Where the schema may not be enforced, the system prompt asks for it."""
    if (wanted := request.output_schema) is None:
        return None
    if request.config.citations:
        raise UnsupportedError("Anthropic cannot cite documents beside output=. Leave one out.")
    fitted = (
        _schema.enforceable(wanted) if enforce and (traits.enforces_schema or not traits.claude) else None
    )
    if fitted is None or not traits.enforces_schema:
        text = f"Answer with only JSON that follows this schema: {json.dumps(wanted, ensure_ascii=False)}"
        conversation.system.append({"type": "text", "text": f"\n\n{text}" if conversation.system else text})
        conversation.notes.append(_PROMPTED)
    return fitted and {"type": "json_schema", "schema": fitted}


def _cache_marker(request: Request[GenerationConfig]) -> Json | None:
    """A write costs a quarter more than plain input, so a prompt that may never come again is not cached."""
    wanted = request.config.cache
    if wanted is None:
        wanted = bool(request.tools) or any(each.role == "model" for each in request.messages)
    if not wanted:
        return None
    return {"type": "ephemeral", "ttl": "1h"} if wanted == "1h" else {"type": "ephemeral"}


def _mark_shared_prefixes(
    request: Request[GenerationConfig], conversation: Conversation, marker: Json
) -> None:
    """The cache holds a prompt only up to a marker, so mark what calls with different questions share."""
    *earlier, last = conversation.turns
    ends = conversation.system[-1:]
    ends += [each for each in last["content"][:-1] if each["type"] in ("document", "image")][-1:]
    before = request.messages[-2] if earlier else None
    if before and before.role == "model" and before.model_id is None:  # an example that the program wrote
        ends += [each for each in earlier[-1]["content"][-1:] if each["type"] == "text"]
    for block in ends:
        block["cache_control"] = marker
