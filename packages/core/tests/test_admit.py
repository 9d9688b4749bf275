"""What reaches a model that cannot take a request as it stands."""

from dataclasses import replace

import pytest

import modelhook
from modelhook import Capabilities, Media, Message, ToolCall, ToolOutput, UnsupportedError
from modelhook_mock import scripted

SOUND = Media("audio/wav", b"sound")
PICTURE = Media("image/png", b"picture")
NOTE = Media("text/plain", "\ufeffSee http://a.example, café".encode(), name="mail.txt")
TOOLS = {"multiturn": True, "tools": True}


def model_that(*turns, **declared):
    return scripted(*turns or ["Done."], capabilities=Capabilities(**declared))


def kinds(reply):
    return [each.kind for each in reply.adjustments]


def test_any_model_reads_a_text_attachment_and_it_stays_one():
    reply = modelhook.generate(model := model_that(), [NOTE, "Sum up."])
    sent = model.requests[0].messages[0]
    assert sent.text == '\n<file name="mail.txt">\nSee http://a.example, café\n</file>\nSum up.'
    assert (sent.media, kinds(reply)) == ([], ["text_attachment"])
    assert (reply.messages[0].text, reply.messages[0].media) == ("Sum up.", [NOTE])


def test_a_model_that_takes_text_files_gets_the_file():
    reply = modelhook.generate(model := model_that(media=["text/*"]), [NOTE])
    assert (model.requests[0].messages[0].media, kinds(reply)) == ([NOTE], [])


@pytest.mark.parametrize(
    ("declared", "prompt", "config", "cause"),
    [
        ({}, "A cat", {"response_modalities": ["image"]}, "does not give image. It gives text"),
        ({"gives": ["audio"]}, "Hi", {"response_modalities": ["text"]}, "does not give text"),
        ({"media": ["audio/*"], "needs_media": True}, "Hi", {}, "got none. It takes audio/"),
        ({"media": ["audio/*"], "needs_media": True}, [NOTE], {}, "got none"),
        ({"media": True, "takes_text": False}, ["Hi", SOUND], {}, "does not take text"),
        ({"media": ["audio/*"], "takes_text": False}, [NOTE], {}, "does not take text/plain"),
    ],
)
def test_what_a_model_cannot_take_or_give_is_refused(declared, prompt, config, cause):
    with pytest.raises(UnsupportedError, match=cause):
        modelhook.generate(model := model_that(**declared), prompt, config=config)
    assert model.requests == []


@pytest.mark.parametrize(("gives", "seen"), [(["image"], None), (["text", "image"], ["image"])])
def test_only_a_model_with_a_choice_is_told_what_to_give(gives, seen):
    model = model_that(PICTURE, gives=gives)
    assert modelhook.generate(model, "A cat", config={"response_modalities": ["image"]}).media == [PICTURE]
    assert model.requests[0].config.response_modalities == seen


def test_a_plugin_with_that_option_of_its_own_judges_it_unless_it_declares():
    class Own(modelhook.GenerationConfig):
        response_modalities: list[str] | None = None

    model = replace(model_that(), config_type=Own)
    modelhook.generate(model, "A cat", config={"response_modalities": ["IMAGE"]})
    assert model.requests[0].config.response_modalities == ["IMAGE"]


@pytest.mark.parametrize(
    ("media", "declared", "told", "kind"),
    [
        (
            Media("application/pdf", b"%PDF", name="a.pdf"),
            {"media": ["image/*"]},
            "a.pdf",
            "tool_media_left_out",
        ),
        (PICTURE, {}, "(image/png), which you cannot read", "tool_media_left_out"),
        (Media.from_url("https://a.example/a.png"), {"tool_media": True}, "a.png", "tool_media_left_out"),
        (Media("text/plain", b"\xff\xff\xfe"), {}, "cannot read", "tool_media_left_out"),
        (NOTE, {}, "café", "text_attachment"),
    ],
)
def test_a_tools_media_never_ends_the_call(media, declared, told, kind):
    model = model_that(ToolCall("fetch"), "Done.", **TOOLS, **declared)
    tool = modelhook.Tool("fetch", function=lambda: ToolOutput("Here.", [media]))
    reply = modelhook.generate(model, "Go", tools=[tool])
    [result] = model.requests[1].messages[-1].tool_results
    assert (result.text[:5], result.media, kinds(reply)) == ("Here.", (), [kind])
    assert told in result.text
    assert reply.messages[2].tool_results[0].media == (media,)


@pytest.mark.parametrize("content", ["Paid.", {"paid": 20}, {"note": "Paid."}, [20], None])
def test_the_model_hears_of_changed_arguments(content):
    call = ToolCall("pay", {"amount": 90}, "a")
    result = replace(call.result(content), arguments={"amount": 20})
    history = [Message.user("Pay"), Message.model(call), Message.tool(result)]
    modelhook.generate(model := model_that(**TOOLS), messages=history)
    [sent] = model.requests[0].messages[-1].tool_results
    assert 'changed its arguments to {"amount": 20}' in sent.text.replace("\\", "")
    assert content is None or call.result(content).text.strip("}") in sent.text


def test_an_agents_progress_never_reaches_a_plugin():
    async def unfinished(request, call_next):
        result = replace(call.result("Waiting."), progress="private")
        async for event in call_next(request.replace(messages=[*request.messages, Message.tool(result)])):
            yield event

    call = ToolCall("billing", id="a")
    modelhook.generate(model := model_that(**TOOLS), "Pay", middleware=[unfinished])
    assert model.requests[0].messages[-1].tool_results == [call.result("Waiting.")]


def test_an_empty_turn_is_not_sent_back():
    model = model_that(modelhook.Finish(allow_empty=True), "Yes?", multiturn=True)
    saved = modelhook.dump_messages(modelhook.generate(model, "Hello").messages)
    modelhook.generate(model, "Well?", messages=modelhook.load_messages(saved))
    assert [each.text for each in model.requests[1].messages] == ["Hello", "Well?"]


def test_any_model_can_be_swapped_for_a_script_of_several_turns():
    async def unreachable(model, registry):
        raise modelhook.NetworkError("Down.")

    real = modelhook.Registry().define_model("acme", "v1", probe=unreachable)
    with modelhook.intercept(lambda _: scripted(ToolCall("now"), "Noon.")):
        reply = modelhook.generate(real, "Time?", tools=[modelhook.Tool("now", function=lambda: 12)])
    assert reply.text == "Noon."
