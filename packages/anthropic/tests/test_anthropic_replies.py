"""How replies are read, for what the recordings do not show."""

import json
import random
from decimal import Decimal

import pytest
from anthropic_standin import events, framed, message, refusal, searched, step, text, thinking, tool_use

import modelhook
from modelhook import Media, Retry, ServerToolCall, ServerToolResult

MODEL = "anthropic/claude-sonnet-4-6"
ONCE = {"middleware": [Retry(attempts=1)]}
RAN = {"type": "bash_code_execution_result", "stdout": "4\n", "stderr": "", "return_code": 0, "content": []}
CONTAINER = {"id": "container_1", "expires_at": "2027-01-01T00:00:00Z"}


def steps(reply):
    calls = [(each.name, each.arguments) for each in reply.parts if isinstance(each, ServerToolCall)]
    return calls, [
        (each.content, each.is_error) for each in reply.parts if isinstance(each, ServerToolResult)
    ]


def test_any_blocks_in_pieces_of_any_size_go_back_as_they_came(claude):
    claude.typed, chance = False, random.Random(1)
    cited = searched()[-1]
    kinds = [
        thinking("Så."),
        thinking(""),
        {"type": "redacted_thinking", "data": "x"},
        text("Å 😀"),
        text("\n\n"),
        cited,
        {"type": "new"},
    ]
    for _ in range(60):
        blocks = [*chance.choices(kinds, k=chance.randrange(6)), text("End.")]
        claude.replies = [events(message(*blocks), chance.randrange(1, 9))]
        reply = modelhook.generate(MODEL, "Hi")
        assert [reply.text[each.start : each.end] for each in reply.citations] == [
            cited["text"]
        ] * blocks.count(cited)
        modelhook.generate(
            MODEL, "More", messages=modelhook.load_messages(modelhook.dump_messages(reply.messages))
        )
        assert claude.bodies[-1]["messages"][1]["content"] == blocks


def test_a_paused_turn_goes_on_as_one_turn(claude, call):
    asked, *rest = searched()
    first = [thinking("Hm."), text("Looking. "), asked]
    claude.replies = [message(*first, stop="pause_turn", container=CONTAINER), message(*rest)]
    reply = call(MODEL, "Hi", tools=["web_search"])
    assert claude.bodies[1]["messages"][1] == {"role": "assistant", "content": first}
    assert claude.bodies[1]["container"] == "container_1"
    [source] = reply.citations
    assert reply.text[source.start : source.end] == "it rains in Oslo."
    assert (len(reply.messages), reply.usage.input_tokens) == (2, 20)
    call(MODEL, "More", messages=reply.messages)
    assert claude.bodies[2]["messages"][1]["content"] == [*first, *rest]


def test_a_turn_that_pauses_for_ever_is_given_up(claude):
    claude.replies = [message("a", stop="pause_turn")] * 30
    with pytest.raises(modelhook.IncompleteReplyError, match="21 requests") as caught:
        modelhook.generate(MODEL, "Hi")
    assert caught.value.usage.input_tokens == 210


def test_built_in_steps_have_the_shared_shapes(claude, call):
    document = {
        "type": "document",
        "title": "Oslo",
        "source": {"type": "text", "media_type": "text/plain", "data": "Rain."},
    }
    page = {"type": "web_fetch_result", "url": "https://example.com", "content": document}
    place = {"type": "char_location", "cited_text": "Rain.", "document_index": 0, "document_title": "Oslo"}
    cited = text("Wet.", citations=[{**place, "start_char_index": 0, "end_char_index": 5, "file_id": None}])
    failed = {"type": "web_fetch_tool_result_error", "error_code": "url_not_accessible"}
    blocks = [
        *step("web_fetch", {"url": "https://example.com"}, page, "s1"),
        *step("web_fetch", {"url": "https://example.org"}, failed, "s2"),
        *step("bash_code_execution", {"command": "expr 2 + 2"}, RAN, "s3"),
    ]
    claude.replies = [message(*blocks, cited), message(cited)]
    reply = call(MODEL, "Hi", tools=["url_context", "code_execution"])
    calls, results = steps(reply)
    assert calls[1:] == [
        ("url_context", {"urls": ["https://example.org"]}),
        ("code_execution", {"code": "expr 2 + 2", "language": "bash"}),
    ]
    assert results == [
        (
            {"pages": [{"url": "https://example.com", "status": "ok", "title": "Oslo", "text": "Rain."}]},
            False,
        ),
        (
            {"pages": [{"url": "https://example.org", "status": "error", "reason": "url_not_accessible"}]},
            True,
        ),
        ({"outcome": "ok", "output": "4\n"}, False),
    ]
    later = call(MODEL, "Sure?", messages=reply.messages)
    assert (
        reply.citations
        == later.citations
        == [modelhook.Citation("url", "Oslo", "https://example.com", 0, 4, "Rain.")]
    )


def test_a_pdf_is_cited_by_name_and_page(claude):
    place = {
        "type": "page_location",
        "cited_text": "30 days",
        "document_index": 0,
        "document_title": "terms.pdf",
    }
    claude.replies = [
        message(text("A month.", citations=[{**place, "start_page_number": 3, "end_page_number": 4}]))
    ]
    reply = modelhook.generate(MODEL, [Media("application/pdf", b"%PDF", name="terms.pdf"), "How long?"])
    assert [(each.kind, each.title, each.page) for each in reply.citations] == [("file", "terms.pdf", 3)]
    claude.replies = [refusal(400, "messages.1.content.0.citations.0: Invalid document index")]
    again = modelhook.generate(
        MODEL, "Sure?", messages=[modelhook.Message.user("How long?"), reply.messages[1]]
    )
    assert [each.kind for each in again.adjustments] == ["stale_citations"]
    assert claude.bodies[-1]["messages"][1]["content"] == [text("A month.")]


def test_white_space_that_the_server_wrote_and_then_refuses_is_left_out(claude):
    blank = refusal(400, "messages: text content blocks must contain non-whitespace text")
    claude.replies = [message("\n\n", thinking("Hm."), "4"), blank]
    again = modelhook.generate(MODEL, "More", messages=modelhook.generate(MODEL, "Hi").messages)
    assert [each.kind for each in again.adjustments] == ["refused_history"]
    assert claude.bodies[2]["messages"][1]["content"] == [thinking("Hm."), text("4")]


def test_the_sandbox_is_kept_until_it_expires(claude):
    ran = message(*step("bash_code_execution", {"command": "ls"}, RAN), "Done.", container=CONTAINER)
    claude.replies = [ran, refusal(404, "Container not found: container_1", "not_found_error")]
    chat = modelhook.Chat(MODEL, tools=["code_execution"])
    chat.send("a")
    assert [each.kind for each in chat.send("b").adjustments] == ["new_container"]
    assert [each.get("container") for each in claude.bodies] == [None, "container_1", None]


@pytest.mark.parametrize(("year", "kept"), [(2020, False), (2999, True)])
def test_a_server_error_costs_only_a_sandbox_that_has_been_idle(claude, year, kept):
    container = {**CONTAINER, "expires_at": f"{year}-01-01T00:00:00Z"}
    ran = message(*step("bash_code_execution", {"command": "ls"}, RAN), "Done.", container=container)
    claude.replies = [ran, refusal(500, "Internal server error", "api_error")]
    chat = modelhook.Chat(MODEL, tools=["code_execution"], middleware=[Retry(delay=0.001)])
    chat.send("a")
    assert ("new_container" in [each.kind for each in chat.send("b").adjustments]) != kept
    assert ("container" in claude.bodies[2]) == kept


def test_a_stream_that_breaks_off_keeps_its_input_and_estimates_its_output(claude):
    whole = message(
        "word " * 200, usage={"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1}
    )
    claude.replies = [events(whole)[:-3]]
    with (
        pytest.raises(modelhook.IncompleteReplyError) as caught,
        modelhook.stream(MODEL, "Hi", **ONCE) as stream,
    ):
        list(stream)
    used = caught.value.usage
    assert (used.input_tokens, used.cached_tokens, used.estimated) == (100, 90, True)
    assert used.output_tokens > 100


def test_thinking_that_is_refused_once_stays_out_and_later_thinking_stays_in(claude):
    stale = refusal(
        400, "messages.1.content.0: Invalid `signature`. The block is bound to a different conversation."
    )
    claude.replies = [message(thinking("Old."), "a"), stale, message(thinking("New."), "b")]
    first = modelhook.generate(MODEL, "1")
    second = modelhook.generate(MODEL, "2", messages=first.messages, system="Changed.")
    modelhook.generate(MODEL, "3", messages=second.messages)
    assert [each.kind for each in second.adjustments] == ["stale_thinking"]
    turns = claude.bodies[-1]["messages"]
    assert (turns[1]["content"], turns[3]["content"]) == ([text("a")], [thinking("New."), text("b")])


def test_a_search_that_the_limit_cut_off_does_not_spoil_the_conversation(claude):
    claude.replies = [message("Looking.", searched()[0], stop="max_tokens")]
    reply = modelhook.generate(MODEL, "Hi")
    assert reply.finish_reason == "length"
    modelhook.generate(MODEL, "Go on", messages=reply.messages)
    assert claude.bodies[1]["messages"][1]["content"] == [text("Looking.")]


@pytest.mark.parametrize(
    ("stop", "error", "why"),
    [
        ("max_tokens", modelhook.ReplyError, "cut off by the length limit"),
        ("refusal", modelhook.BlockedError, "refused"),
        ("schema_enforcement_failed", modelhook.MalformedReplyError, "schema"),
        ("brand_new", modelhook.IncompleteReplyError, "brand_new"),
    ],
)
def test_a_call_in_a_reply_that_ended_badly_does_not_run(claude, call, stop, error, why):
    ran = []
    claude.replies = [message(tool_use("pay"), stop=stop)]
    with pytest.raises(error, match=why) as caught:
        call(MODEL, "Hi", tools=[modelhook.Tool("pay", function=lambda: ran.append(1))], **ONCE)
    assert (ran, caught.value.usage.output_tokens) == ([], 5)


def test_a_stream_that_is_cut_restarted_or_garbled_is_an_error(claude):
    whole = events(message("Hello there", tool_use("pay", amount=100)))
    other = {"type": "message_start", "message": {"id": "msg_2"}}
    for broken in [
        *(whole[:end] for end in range(len(whole) - 1)),
        [*whole[:3], other, *whole[1:]],
        whole[:-4] + whole[-3:],
    ]:
        claude.replies = [broken]
        with pytest.raises((modelhook.IncompleteReplyError, modelhook.MalformedReplyError)):
            modelhook.generate(MODEL, "Hi", **ONCE)


def test_an_overload_in_a_stream_is_retried_and_its_tokens_count(claude):
    claude.replies = [[events(message("a"))[0], refusal(529, "Overloaded", "overloaded_error")[1]]]
    assert modelhook.generate(MODEL, "Hi", middleware=[Retry(delay=0)]).usage.input_tokens == 20


def test_nothing_to_add_after_a_tool_is_an_answer(claude):
    claude.replies = [message(tool_use("pay")), message()]
    reply = modelhook.generate(MODEL, "Hi", tools=[modelhook.Tool("pay", function=lambda: "paid")])
    assert (reply.text, len(claude.bodies)) == ("", 2)
    assert modelhook.generate(MODEL, "Thanks", messages=reply.messages).text


@pytest.mark.parametrize("streamed", [False, True])
def test_a_number_in_a_call_keeps_every_digit(claude, streamed):
    paid, digits = [], "1.234567890123456789"

    def pay(amount: Decimal):
        paid.append(amount)

    reply = message(tool_use("pay", amount=0.5))
    kind, body = (
        ("text/event-stream", framed(events(reply, 99)))
        if streamed
        else ("application/json", json.dumps(reply))
    )
    claude.replies = [(200, kind, body.replace("0.5", digits))]
    modelhook.generate(MODEL, "Hi", tools=[pay])
    assert paid == [Decimal(digits)]


def test_usage_has_all_that_is_billed(claude, call):
    advice = {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 7, "output_tokens": 3}
    counts = {
        "input_tokens": 10,
        "output_tokens": 5,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 20},
        "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 1},
        "service_tier": "standard",
        "speed": "fast",
        "iterations": [advice],
    }
    claude.replies = [message("a", usage=counts)]
    own, advisor = call(MODEL, "Hi").spent
    assert (own, own.tier, own.model) == (modelhook.Usage(140, 5, 0, 100, 30), "fast", MODEL)
    assert own.details == {"cache_write_1h_tokens": 20, "web_searches": 2}
    assert (advisor, advisor.model) == (modelhook.Usage(7, 3), "anthropic/claude-opus-5")
