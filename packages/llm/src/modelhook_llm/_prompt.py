"""A request as the objects that an llm model takes. It does no I/O."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import llm
from llm import parts as theirs
from pydantic import ValidationError

from modelhook import (
    ConfigError,
    Media,
    Message,
    Part,
    Request,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UnsupportedError,
)
from modelhook.plugins import did_you_mean

from ._config import GenerationConfig

_SPELLINGS = {
    "max_output_tokens": ("max_tokens", "num_predict", "max_completion_tokens", "max_new_tokens"),
    "stop_sequences": ("stop",),
}


def issuer_of(model: Any) -> str:
    return f"llm/{model.model_id}"


def is_foreign(part: Part, model: Any) -> bool:
    """Whether it is the thinking or a built-in tool step of another llm model."""
    private = isinstance(part, Thinking | ServerToolCall | ServerToolResult)
    return private and part.provider_data is not None and part.data_for(issuer_of(model)) is None


def response_for(model: Any, request: Request[GenerationConfig]) -> Any:
    """A response that has not begun.

    Newer plugins read the whole conversation from `prompt.messages`. Older ones read the earlier turns from
    `conversation.responses`, and the last from the prompt's other fields. Both are filled in.
    """
    respond: Any = llm.Response if isinstance(model, llm.Model | llm.KeyModel) else llm.AsyncResponse
    options = _options(model, request)
    system = "\n\n".join(each.text for each in request.messages if each.role == "system") or None
    messages = [_message(each, model) for each in request.messages]
    conversation = model.conversation()
    start = 0
    for index, message in enumerate(messages):
        if message.role == "assistant":
            earlier = respond.from_dict({"messages": [message.to_dict()]}, model=model)
            earlier.prompt = _prompt(model, messages[start:index], system=system, options=options)
            earlier.attachments = earlier.prompt.attachments
            conversation.responses.append(earlier)
            start = index + 1
    prompt = _prompt(
        model,
        messages[start:],
        system=system,
        options=options,
        messages=messages,
        # Plugins change schemas in place, and some insist on a function.
        schema=copy.deepcopy(request.output_schema),
        tools=[
            llm.Tool(tool.name, tool.description, copy.deepcopy(tool.parameters), _never)
            for tool in request.tools
        ],
    )
    return respond(prompt, model, request.stream and model.can_stream, conversation=conversation)


def _never() -> NoReturn:
    raise llm.ModelError("The plugin tried to run a tool itself, which only modelhook may do.")


def _prompt(model: Any, turn: Sequence[theirs.Message], **more: Any) -> Any:
    said = [message.parts for message in turn if message.role != "system"]
    texts = ["".join(part.text for part in each if isinstance(part, theirs.TextPart)) for each in said]
    parts = [part for each in said for part in each]
    return llm.Prompt(  # type: ignore[no-untyped-call]
        "\n\n".join(filter(None, texts)) or None,
        model,
        attachments=[part.attachment for part in parts if isinstance(part, theirs.AttachmentPart)],
        tool_results=[
            llm.ToolResult(part.name, part.output, tool_call_id=part.tool_call_id)
            for part in parts
            if isinstance(part, theirs.ToolResultPart)
        ],
        **more,
    )


def _message(message: Message, model: Any) -> theirs.Message:
    parts: list[theirs.Part] = []
    for part in (
        each for ours in message.parts if not is_foreign(ours, model) for each in _part(ours, model)
    ):
        if not isinstance(part, theirs.TextPart) or part.text:
            parts.append(part)
        elif parts and isinstance(
            parts[-1], theirs.TextPart
        ):  # an empty text holds the data of the one before
            parts[-1].provider_metadata = part.provider_metadata
    return theirs.Message("assistant" if message.role == "model" else message.role, parts)


def _part(part: Part, model: Any) -> Iterator[theirs.Part]:
    data = copy.deepcopy(part.data_for(issuer_of(model)) or {})
    metadata = data.get("metadata")
    if isinstance(part, Text):
        yield theirs.TextPart(part.text, metadata)
    elif isinstance(part, Thinking):
        yield theirs.ReasoningPart(part.text, data.get("redacted", False), metadata)
    elif isinstance(part, Media):
        yield theirs.AttachmentPart(llm.Attachment(part.mime_type, url=part.url, content=part.data))
    elif isinstance(part, ToolCall | ServerToolCall):
        built_in = isinstance(part, ServerToolCall)
        yield theirs.ToolCallPart(part.name, copy.deepcopy(part.arguments), part.id, built_in, metadata)
    elif isinstance(part, ToolResult):
        yield theirs.ToolResultPart(part.name, part.text, part.id)
    elif isinstance(part, ServerToolResult):
        yield theirs.ToolResultPart(part.name, part.content, part.id, True, provider_metadata=metadata)


def _options(model: Any, request: Request[GenerationConfig]) -> Any:
    """The options under the model's names for them, checked by its own class."""
    known, name = model.Options.model_fields, request.model.id
    options: dict[str, Any] = {}
    for given, value in request.config.model_dump(exclude_none=True).items():
        spelling = next((each for each in (given, *_SPELLINGS.get(given, ())) if each in known), None)
        if spelling is None:
            error = UnsupportedError if given in GenerationConfig.model_fields else ConfigError
            offered = ", ".join(known) or "none"
            raise error(
                f"{name} has no option {given!r}.{did_you_mean(given, known)} Its options: {offered}."
            )
        if spelling in options:
            raise ConfigError(f"{name}: {spelling} is given twice, also under its common name.")
        if given == "stop_sequences" and known[spelling].annotation == str | None:
            if len(value) > 1:
                raise UnsupportedError(f"{name} takes only one stop sequence.")
            value = value[0] if value else None
        options[spelling] = value
    try:
        return model.Options(**options)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise ConfigError(f"{name}: Bad option {'; '.join(problems)}.") from None
