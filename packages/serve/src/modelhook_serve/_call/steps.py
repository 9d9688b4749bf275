"""The *steps* of a reply: its model turns and tool results, as messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from modelhook import Chunk, Message, Text, ToolCall, ToolResult

NOT_RUN = "The conversation moved on, so this call was not run."


def open_calls(messages: Sequence[Message]) -> list[ToolCall]:
    """The last model turn's calls that have no result, and those of agents that have not finished.

    As in the core, a result answers only one of the calls that share its id.
    """
    answered: set[str] = set()
    for message in reversed(messages):
        if message.role != "tool":
            left = []
            for call in message.tool_calls:
                if call.id not in answered:
                    left.append(call)
                answered.discard(call.id)
            return left
        answered |= {result.id for result in message.tool_results if result.progress is None}
    return []


def answered(steps: list[Message], results: Sequence[ToolResult]) -> list[Message]:
    """The steps with more results for their last turn."""
    if not results:
        return steps
    if steps[-1].role != "tool":
        return [*steps, Message.tool(*results)]
    merged = {result.id: result for result in (*steps[-1].tool_results, *results)}
    return [*steps[:-1], replace(steps[-1], parts=tuple(merged.values()))]


def dropped(steps: list[Message], calls: Sequence[ToolCall]) -> list[Message]:
    """Answers open calls, so that nothing will run them."""
    begun = {result.id: replace(result, progress=None) for result in steps[-1].tool_results} if calls else {}
    return answered(steps, [begun.get(call.id) or call.result(NOT_RUN, is_error=True) for call in calls])


def is_plain(steps: Sequence[Message]) -> bool:
    """Whether they are one turn of text and calls, which every client sends back whole."""
    parts = steps[0].parts
    return len(steps) == 1 and all(type(p) in (Text, ToolCall) and p.provider_data is None for p in parts)


def words(text: str) -> str:
    """Text as it is compared, since clients trim and join it in their own ways."""
    return "".join(text.split())


def said(steps: Sequence[Message]) -> str:
    return words("".join(each.text for each in steps if each.role == "model"))


def chunks_of(steps: Sequence[Message], shown: Sequence[Message] = ()) -> Iterator[Chunk]:
    """Finished steps as a stream, without those `shown`. Turns count below 0, apart from any that follow."""
    known = {each.id for each in shown[-1].tool_results if each.progress is None} if shown else set()
    for index, message in enumerate(steps):
        turn, old = index - len(steps), index < len(shown)
        if message.role == "user" or (old and (message.role == "model" or index < len(shown) - 1)):
            continue
        for part in (*message.parts, *message.citations):
            if isinstance(part, Text):
                yield Chunk(part.text, turn)
            elif not isinstance(part, ToolResult) or not (part.progress or (old and part.id in known)):
                yield Chunk(turn=turn, part=part)
