import random
from dataclasses import replace
from itertools import pairwise, permutations

import pytest

import modelhook
from modelhook import Capabilities, Chat, Compact, Finish, Message, Thinking, ToolCall, Usage, estimate_tokens
from modelhook_mock import scripted


class Server:
    """Reads a page on request, and refuses what is over its `window`."""

    def __init__(self, window=None, declared=None):
        self.requests, self.summaries, self.window = [], [], window
        can = Capabilities(multiturn=True, system_role=True, tools=True, context_window=declared)
        self.model = modelhook.Registry().define_model("own", "v1", self.generate, capabilities=can)

    async def generate(self, request):
        last = request.messages[-1]
        if self.window and estimate_tokens(request.messages) > self.window:
            raise modelhook.ContextLengthError("Too long.")
        if last.text.endswith("Leave out small talk."):
            self.summaries.append(last.text)
            yield f"Summary {len(self.summaries)}."
            return
        self.requests.append(request.messages)
        if "read " in last.text:
            yield ToolCall("page", {"words": int(last.text.split()[-1])})
        else:
            yield "Noted."


def page(words: int):
    return "word " * words


@pytest.mark.parametrize("seed", range(6))
def test_any_conversation_stays_inside_the_limit_whole_and_paired(seed):
    chance, server = random.Random(seed), Server()
    chat = Chat(server.model, system="Be brief.", tools=[page], middleware=[Compact(max_tokens=1000)])
    prompts = [
        chance.choice(
            [f"{n} read {chance.choice([5, 150, 3000]) + n}", f"{n} " + "fact " * chance.randrange(80)]
        )
        for n in range(60)
    ]
    replies = [chat.send(prompt) for prompt in prompts]
    assert [each.text for each in chat.messages if each.role == "user"] == prompts
    assert all(len(result.content) % 5 == 0 for each in chat.messages for result in each.tool_results)
    assert "compacted" in {each.kind for each in replies[-1].adjustments}
    assert len(set(server.summaries)) == len(server.summaries) > 0
    for sent in server.requests:
        assert estimate_tokens(sent) <= 1000
        assert [each.role for each in sent[:2]] == ["system", "user"]
        calls = [call.id for each in sent for call in each.tool_calls]
        assert calls == [result.id for each in sent for result in each.tool_results]


def talk(server, turns, middleware):
    messages = []
    for number in range(turns):
        messages = modelhook.load_messages(modelhook.dump_messages(messages))
        messages = modelhook.generate(
            server.model, f"{number} " + "fact " * 30, messages=messages, middleware=middleware()
        ).messages
    return messages


def test_a_summary_is_saved_with_the_conversation_and_the_prefix_is_stable_between_them():
    server = Server(declared=1200)
    talk(server, 80, lambda: [Compact()])
    changes = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(server.requests))
    assert changes == len({each[0].parts[0].text for each in server.requests}) - 1 < 12
    assert len(set(server.summaries)) == len(server.summaries)
    assert "Summary 1." in server.requests[-1][0].text


def test_old_results_are_cleared_before_anything_is_summarised(call):
    server = Server()
    messages = []
    for _ in range(4):
        messages = call(
            server.model, "read 200", messages=messages, tools=[page], middleware=[Compact(800)]
        ).messages
    contents = [result.content for each in server.requests[-1] for result in each.tool_results]
    assert ("cleared" in contents[0], contents[-1], server.summaries) == (True, page(200), [])


def test_a_long_history_is_summarised_once_and_after_redaction():
    def redact(request, call_next):
        hidden = [Message(each.role, each.text.replace("secret", "***")) for each in request.messages]
        return call_next(request.replace(messages=hidden))

    server, compact = Server(window=600), Compact(600)
    history = [Message.user("secret " * 50), Message.model("Noted.")] * 30
    made = []
    for _ in range(2):
        modelhook.generate(server.model, "Well?", messages=history, middleware=[compact, redact])
        made.append(len(server.summaries))
    assert made[0] == made[1] > 1
    assert "secret" not in "".join(server.summaries)


def test_a_window_that_is_smaller_than_declared_is_found():
    server = Server(window=500, declared=4000)
    assert len(talk(server, 30, lambda: [Compact()])) == 60


def test_what_cannot_fit_is_refused():
    with pytest.raises(modelhook.ContextLengthError, match="newest message"):
        modelhook.generate("mock/echo", "word " * 500, middleware=[Compact(100)])
    with pytest.raises(modelhook.ConfigError, match="max_tokens"):
        modelhook.generate(Server().model, "Hi", middleware=[Compact()])


@pytest.mark.parametrize("limit", [None, 100_000])
def test_a_fallback_with_less_room_answers_for_a_server_that_is_down(limit):
    async def probe(*_):
        raise modelhook.NetworkError("Down.")

    small = Server(window=600)
    down = replace(Server().model, probe=probe)
    history = [Message.user("fact " * 50), Message.model("Noted.")] * 30
    middleware = [Compact(limit), modelhook.Fallback(small.model), modelhook.Retry(attempts=1)]
    reply = modelhook.generate(down, "Well?", messages=history, middleware=middleware)
    assert (reply.text, {each.kind for each in reply.adjustments}) == ("Noted.", {"compacted", "fallback"})


def test_a_text_attachment_is_counted_and_summarised_by_its_content():
    server = Server()
    order = modelhook.Media("application/json", b'{"order": "A-77", "log": "' + b"word " * 4000 + b'"}')
    history = [Message.user("Look.", order), Message.model("Noted.")]
    modelhook.generate(server.model, "Well?", messages=history, middleware=[Compact(2000)])
    assert estimate_tokens(server.requests[-1]) <= 2000
    assert "A-77" in server.summaries[0]


def test_the_answer_that_is_to_be_given_as_json_is_not_summarised():
    def turn(request):
        if request.messages[-1].text.endswith("Leave out small talk."):
            return "Notes."
        return "7" if request.output_schema else answer

    answer = "It is seven. " * 130
    model = scripted(*[turn] * 10, capabilities=Capabilities(tools=True, output_schema=True, multiturn=True))
    history = [Message.user("fact " * 100), Message.model("Noted.")] * 5
    modelhook.generate(model, "Well?", messages=history, tools=[page], output=int, middleware=[Compact(1000)])
    assert [each.role for each in model.requests[-1].messages] == ["user", "model", "user"]
    assert model.requests[-1].messages[1].text == answer


def test_summaries_are_not_made_again_when_the_tools_or_the_system_message_change():
    server = Server()
    chat = Chat(
        server.model,
        middleware=[Compact(1000)],
        messages=[Message.user("fact " * 50), Message.model("Noted.")] * 30,
    )
    chat.send("Well?")
    made = len(server.summaries)
    chat.send("And?", tools=[page])
    chat.send("And now?", system="It is Monday.")
    assert len(server.summaries) == made


@pytest.mark.parametrize("short", [[], ["Half a no"], modelhook.UnsupportedError("Thinking needs more.")])
def test_a_model_that_thinks_gets_room_for_a_summary_and_outer_middleware_sees_its_usage(short):
    def turn(request):
        if request.config.max_output_tokens is None:
            return ["Whole notes.", Usage(1, 1)]
        return [Thinking("Hm."), *short, Usage(1, 1), Finish("length")] if isinstance(short, list) else short

    async def count(request, call_next):
        async for event in call_next(request):
            seen.extend([event] if isinstance(event, Usage) else [])
            yield event

    model, seen = scripted(*[turn] * 20), []
    history = [Message.user("fact " * 50), Message.model("Noted.")] * 20
    reply = modelhook.generate(model, "Well?", messages=history, middleware=[count, Compact(1000)])
    assert "Whole notes." in model.requests[-1].messages[0].text
    assert "Half" not in model.requests[-1].messages[0].text
    assert seen == reply.spent


def test_a_long_text_is_summarised_in_whole_words():
    server, words = Server(), [f"user{number}@example.com" for number in range(500)]
    history = [Message.user(" ".join(words)), Message.model("Noted.")]
    modelhook.generate(server.model, "Well?", messages=history, middleware=[Compact(1000)])
    assert [word for text in server.summaries for word in text.split() if "@" in word] == words


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("shared", [0, 1, 2])
@pytest.mark.parametrize("down", ["answerer", "writer"])
def test_in_any_order_summaries_are_redacted_and_fall_back(order, shared, down):
    def redact(request, call_next):
        kept = [replace(each, parts=tuple(set(each.parts) - {payroll})) for each in request.messages]
        return call_next(request.replace(messages=kept))

    payroll = modelhook.Media("text/plain", b"secret")
    first, spare, broken = Server(), Server(), scripted(*[modelhook.NetworkError("Down.")] * 20)
    model, writer = (broken, None) if down == "answerer" else (first.model, broken)
    layers = [redact, Compact(600, model=writer), modelhook.Fallback(spare.model)]
    layers, registry = [layers[each] for each in order], modelhook.Registry()
    for layer in layers[:shared]:
        registry.use(layer)
    history = [Message.user("fact " * 50, payroll), Message.model("Noted.")] * 12
    middleware = [*layers[shared:], modelhook.Retry(attempts=1)]
    reply = modelhook.generate(model, "Well?", messages=history, middleware=middleware, registry=registry)
    assert {each.kind for each in reply.adjustments} == {"compacted", "fallback"}
    assert spare.summaries
    assert "secret" not in "".join(spare.summaries)
    [sent] = (spare if down == "answerer" else first).requests
    assert not any(each.media for each in sent)


def test_a_fallback_whose_window_is_not_known_still_answers():
    can = Capabilities(multiturn=True, context_window=4000)
    broken, spare = scripted(modelhook.NetworkError("Down."), capabilities=can), Server(window=600)
    history = [Message.user("fact " * 50), Message.model("Noted.")] * 20
    middleware = [modelhook.Fallback(spare.model), Compact(), modelhook.Retry(attempts=1)]
    assert modelhook.generate(broken, "Well?", messages=history, middleware=middleware).text == "Noted."
