"""The Responses protocol."""

import json
from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, TypeAdapter

import modelhook
import modelhook_openai as openai
from modelhook import Media, Message, Retry
from modelhook_openai._schemas import strictest

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
SEARCH = {
    "type": "web_search_call",
    "id": "ws_1",
    "status": "completed",
    "action": {"type": "search", "query": "q"},
}
IMAGE = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": "iVBORw0KGgo="}
PDF = Media("application/pdf", b"%PDF")


def message(*texts, **fields):
    blocks = [{"text": each, "annotations": []} if isinstance(each, str) else each for each in texts]
    content = [{"type": "output_text", **each} for each in blocks]
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": content,
        **fields,
    }


def function_call(name, arguments="{}"):
    return {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": name, "arguments": arguments}


def response(*items, **fields):
    """Answers whole or as a stream, as the request asks."""
    whole = {"id": "resp_a", "status": "completed", "output": items, "usage": {"input_tokens": 9}, **fields}
    events = []
    for item in items:
        events.append({"type": "response.output_item.added", "item": item})
        text = "".join(block.get("text", "") for block in item.get("content", ()))
        events += [{"type": "response.output_text.delta", "delta": each} for each in text]
        events.append({"type": "response.output_item.done", "item": item})
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return lambda body: events if body.get("stream") else whole


class Place(BaseModel):
    city: str
    note: str | None = None


@modelhook.tool(name="files.scan")
def scan(page: int):
    """Scan a page."""
    return modelhook.ToolOutput("Here", media=[PDF])


def test_a_tool_loop_stores_nothing_and_sends_its_reasoning_back(canned, fits_sdk, call):
    asking = function_call("files_scan", '{"page": 1}')
    answer = message('{"city": "Oslo", "note": null}', phase="final_answer")
    made = canned(response(REASONING, asking), response(message("Nearly.", phase="commentary"), answer))
    tools = [scan, openai.WebSearch(allowed_domains="a.test", location={"country": "NO"})]
    tools += [
        openai.CodeInterpreter(file_ids=["f"]),
        openai.FileSearch("vs_1", top_k=3),
        openai.ImageGeneration(size="auto"),
    ]
    prompt = ["Where?", Media("image/png", b"png"), PDF, Media.from_url("https://a.test/a.pdf")]
    config = {
        "reasoning_effort": "low",
        "reasoning_summary": "auto",
        "verbosity": "low",
        "max_output_tokens": 99,
    }
    reply = call(
        made.model,
        prompt,
        system="Be brief.",
        tools=tools,
        tool_choice="files.scan",
        output=Place,
        config=config,
    )
    assert (reply.output, reply.thinking, reply.adjustments) == (Place(city="Oslo"), "Nearly.", [])
    first, second = made.bodies
    for body in made.bodies:
        fits_sdk(body)
        assert (body["store"], body["include"][0]) == (False, "reasoning.encrypted_content")
    assert first["tool_choice"] == {"type": "function", "name": "files_scan"}
    assert first["tools"][0]["strict"] is first["text"]["format"]["strict"] is True
    assert second["input"][:4] == [*first["input"], REASONING, asking]
    assert [each["type"] for each in second["input"][4]["output"]] == ["input_text", "input_file"]


def test_the_check_against_the_sdk_can_fail(fits_sdk):
    for item in {"role": "user", "content": "Hi", "name": "x"}, {"type": "reasoning", "id": "rs_1"}:
        with pytest.raises(AssertionError):
            fits_sdk({"model": "m", "input": [item]})


def test_a_search_by_its_bare_name_gives_steps_counts_and_spans(canned, call):
    note = {"type": "url_citation", "url": "https://a.test", "title": "A", "start_index": 2, "end_index": 6}
    opened = SEARCH | {"id": "ws_2", "action": {"type": "open_page", "url": "https://a.test"}}
    answer = message("So. ", {"text": "🌧 rain today", "annotations": [note]})
    made = canned(response(message("Looking. "), SEARCH, opened, answer, service_tier="flex"))
    reply = call(made.model, "Weather?", tools=["web_search", "code_execution"])
    assert [each["type"] for each in made.bodies[0]["tools"]] == ["web_search", "code_interpreter"]
    [citation] = reply.citations
    assert reply.text[citation.start : citation.end] == "rain"
    steps = [
        (part.name, part.arguments) for part in reply.parts if isinstance(part, modelhook.ServerToolCall)
    ]
    assert steps == [
        ("web_search", {"queries": ["q"]}),
        ("web_search", {"queries": [], "url": "https://a.test"}),
    ]
    assert (reply.usage.details, reply.usage.tier) == ({"web_searches": 1}, "flex")


def test_on_chat_completions_a_bare_name_is_the_portable_tool(canned):
    made = canned({"choices": [{"message": {"content": "So"}, "finish_reason": "stop"}]}, api="chat")
    modelhook.generate(made.model, "Go", tools=["code_execution"])
    assert made.bodies[0]["tools"][0]["function"]["name"] == "code_execution"


@pytest.mark.parametrize("store", [False, True])
def test_an_image_can_be_edited_whether_or_not_it_was_stored(canned, store):
    made = canned(response(REASONING, IMAGE, message("Done")))
    options = {"tools": [openai.ImageGeneration()], "config": {"store": store}}
    reply = modelhook.generate(made.model, "Draw", **options)
    assert [each.mime_type for each in reply.media] == ["image/png"]
    modelhook.generate(made.model, "Bluer", messages=reply.messages, **options)
    items = made.bodies[1]["input"]
    assert [each["id"] for each in items if "id" in each] == (["rs_1", "ig_1", "msg_1"] if store else [])
    assert "sealed" in json.dumps(items)
    assert "input_image" in json.dumps(items)


def test_reasoning_goes_back_only_to_its_own_server_and_protocol(canned):
    history = modelhook.generate(canned(response(REASONING, message("Yes"))).model, "Well?").messages
    chat = {"choices": [{"message": {"content": "So"}, "finish_reason": "stop"}]}
    for made in canned(response(message("So")), url="https://a.openai.azure.com"), canned(chat, api="chat"):
        reply = modelhook.generate(made.model, "And?", messages=history)
        assert [each.kind for each in reply.adjustments] == ["foreign_history"]
        [body] = made.bodies
        assert (body.get("input") or body["messages"])[1:-1] == [{"role": "assistant", "content": "Yes"}]


def test_an_edited_answer_is_the_one_that_is_sent(canned):
    made = canned(response(message("Secret")))
    first, answer = modelhook.generate(made.model, "Well?").messages
    edited = Message.model("Hidden", answer.parts[1:])
    modelhook.generate(made.model, "And?", messages=[first, edited])
    assert made.bodies[1]["input"][1] == message("Hidden")


@pytest.mark.parametrize(
    "config", [{"seed": 1}, {"stop_sequences": ["x"]}, {"max_output_tokens": 5}, {"frequency_penalty": 0.0}]
)
def test_an_option_that_only_chat_has_is_served_there_unless_responses_was_asked_for(canned, config):
    made = canned({"choices": [{"message": {"content": "So"}, "finish_reason": "stop"}]})
    assert [each.kind for each in modelhook.generate(made.model, "Go", config=config).adjustments] == [
        "protocol"
    ]
    with pytest.raises(modelhook.UnsupportedError, match=next(iter(config))):
        modelhook.generate(canned(api="responses").model, "Go", config=config)


def test_every_field_that_only_chat_has_in_the_sdk_is_served_there(canned):
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase as Chat
    from openai.types.responses.response_create_params import ResponseCreateParamsBase as Responses

    made = canned({"choices": [{"message": {"content": "So"}, "finish_reason": "stop"}]})
    for field in Chat.__annotations__.keys() - Responses.__annotations__.keys() - {"messages"}:
        modelhook.generate(made.model, "Go", config={"extra_body": {field: 1}})
    assert {each.url.path for each in made.requests} == {"/v1/chat/completions"}


def test_the_media_of_a_tool_arrives_when_an_option_leads_to_chat(canned, fits_sdk):
    made = canned({"choices": [{"message": {"content": "So"}, "finish_reason": "stop"}]})
    asked = modelhook.ToolCall("scan", {}, "c1")
    result = modelhook.ToolResult("scan", "Done", "c1", media=(PDF,))
    history = [Message.user("Go"), Message.model(asked), Message.tool(result)]
    reply = modelhook.generate(made.model, messages=history, config={"seed": 1})
    assert [each.kind for each in reply.adjustments] == ["protocol", "tool_media"]
    assert made.bodies[0]["messages"][-1]["content"][-1]["file"]["file_data"].endswith("JVBERg==")
    fits_sdk(made.bodies[0])


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Container is expired."},
        {"message": "Expected container_id: cntr_1"},
        {"message": "The encrypted content could not be verified.", "code": "invalid_encrypted_content"},
    ],
)
def test_a_conversation_outlives_the_state_that_the_server_kept(canned, call, fits_sdk, error):
    ran = {"type": "code_interpreter_call", "id": "ci_1", "status": "completed", "container_id": "cntr_1"}
    later = {**REASONING, "id": "rs_2"}
    refusal = 400, {"error": error}
    made = canned(response(REASONING, ran, message("4")), refusal, response(later, message("5")))
    second = call(made.model, "2", messages=call(made.model, "1").messages)
    assert (second.text, [each.kind for each in second.adjustments]) == ("5", ["refused_history"])
    call(made.model, "3", messages=modelhook.load_messages(modelhook.dump_messages(second.messages)))
    assert made.bodies[2]["input"] == made.bodies[3]["input"][:3]
    assert made.bodies[3]["input"][1:4:2] == [{"role": "assistant", "content": "4"}, later]
    fits_sdk(made.bodies[3])
    refusing = canned(refusal)
    with pytest.raises(modelhook.ProviderError):
        call(refusing.model, "2", messages=second.messages)
    assert len(refusing.bodies) == 2


def test_a_deployment_that_does_not_reason_is_not_asked_for_its_reasoning(canned):
    made = canned(
        (400, {"error": {"message": "Encrypted content is not supported with this model."}}),
        response(message("So")),
    )
    assert modelhook.generate(made.model, "Go").text == "So"
    assert made.bodies[1]["include"] == []


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}


def failed(code):
    return {"status": "failed", "error": {"code": code, "message": "No."}}


@pytest.mark.parametrize(
    ("items", "fields", "error", "text"),
    [
        ([message({"type": "refusal", "refusal": "I cannot."})], {}, modelhook.BlockedError, "I cannot"),
        ([message("So")], incomplete("content_filter"), modelhook.BlockedError, "filter"),
        ([message("So")], incomplete("steered"), modelhook.IncompleteReplyError, "steered"),
        ([REASONING], incomplete("max_output_tokens"), modelhook.ReplyError, "max_output_tokens"),
        ([function_call("f", '{"a')], incomplete("max_output_tokens"), modelhook.ReplyError, "cut off"),
        ([function_call("f", '{"a')], {}, modelhook.MalformedReplyError, "not valid JSON"),
        ([], failed("rate_limit_exceeded"), modelhook.RateLimitError, "No"),
        ([], failed("context_length_exceeded"), modelhook.ContextLengthError, "No"),
        ([], failed("bio_policy"), modelhook.BlockedError, "No"),
        ([{"type": "computer_call", "id": "cu_1"}], {}, modelhook.UnsupportedError, "computer_call"),
    ],
)
def test_an_unusable_response_is_a_typed_error_that_counts_its_tokens(
    canned, call, items, fields, error, text
):
    with pytest.raises(error, match=text) as raised:
        call(canned(response(*items, **fields)).model, "Go", middleware=[Retry(1)])
    assert raised.value.usage.input_tokens == 9


def test_a_stream_without_its_last_event_is_incomplete(canned):
    made = canned(response(message("So"))({"stream": True})[:-1])
    with pytest.raises(modelhook.IncompleteReplyError):
        list(modelhook.stream(made.model, "Go", middleware=[Retry(1)]))


class Tree(BaseModel):
    place: Annotated[Place, Field(description="Where")]
    branches: list["Tree"]


class Counted(BaseModel):
    count: int = 3


@pytest.mark.parametrize(
    ("kind", "strict"),
    [
        *((each, True) for each in (Place, list[Tree], int | None, Annotated[int, Field(ge=1)])),
        *((each, False) for each in (Counted, dict[str, int], dict, Any, list, set[int], tuple[int, str])),
        (Annotated[str, Field(max_length=3)], False),
    ],
)
def test_a_schema_is_strict_only_where_the_type_allows(canned, kind, strict):
    made = canned((400, {}))
    with pytest.raises(modelhook.ProviderError):
        modelhook.generate(made.model, "Go", output=kind)
    assert made.bodies[0]["text"]["format"]["strict"] is strict


PLACES = st.builds(Place, note=st.none() | st.text(max_size=2))
TREES = st.recursive(
    st.builds(Tree, place=PLACES, branches=st.just([])),
    lambda inner: st.builds(Tree, place=PLACES, branches=st.lists(inner, max_size=2)),
    max_leaves=4,
)


class Forest(BaseModel):
    trees: list[Tree]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(TREES, max_size=2))
def test_a_strict_schema_takes_every_value_of_its_type(trees):
    schema, strict = strictest(TypeAdapter(Forest).json_schema())
    assert strict
    assert '"default"' not in json.dumps(schema)
    Draft202012Validator(schema).validate(Forest(trees=trees).model_dump())
