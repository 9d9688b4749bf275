"""The endpoints in OpenAI's style, through OpenAI's own client."""

import json
import random
from decimal import Decimal

import openai
import openresponses_types.types as spec
import pytest
from gemini_standin import call as calls
from pydantic import BaseModel
from serving import events, serving

import modelhook
from modelhook import Budget, Citation, Finish, Media, ProviderData, Thinking, ToolCall, Usage
from modelhook_mock import scripted
from modelhook_serve import ServedModel

HI = [{"role": "user", "content": "Hi"}]
LOCATE = {"name": "locate", "parameters": {"type": "object", "properties": {"who": {"type": "string"}}}}
SIGNED = ProviderData("mock", {"signature": "s"})


def clock() -> str:
    """Tell the time."""
    return "noon"


class Client:
    """Keeps a conversation, and of each reply only the fields that every client knows."""

    def __init__(self, site, style, **options):
        self.client, self.style, self.options, self.history = site.openai, style, options, []
        self.previous = openai.omit

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.send()

    def answer(self, call_id, text):
        self.history.append(
            {"role": "tool", "tool_call_id": call_id, "content": text}
            if "chat" in self.style
            else {"type": "function_call_output", "call_id": call_id, "output": text}
        )

    def send(self):
        """Gives the text, and the id and name of each call."""
        return self._chat() if "chat" in self.style else self._respond()

    def _chat(self):
        tools = [{"type": "function", "function": LOCATE}]
        asked = {"model": "m", "messages": self.history, "tools": tools, **self.options}
        if "stream" in self.style:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in self.client.chat.completions.create(**asked, stream=True):
                state.handle_chunk(chunk)
            message = state.get_final_completion().choices[0].message
        else:
            message = self.client.chat.completions.create(**asked).choices[0].message
        known = {"id": True, "type": True, "function": {"name", "arguments"}}
        made = [each.model_dump(include=known) for each in message.tool_calls or ()]
        self.history.append({"role": "assistant", "content": message.content, "tool_calls": made})
        return message.content or "", [(each["id"], each["function"]["name"]) for each in made]

    def _respond(self):
        asked = {"model": "m", "input": self.history, "tools": [{"type": "function", **LOCATE}]}
        asked |= {"previous_response_id": self.previous, **self.options}
        if "stream" in self.style:
            with self.client.responses.stream(**asked) as stream:
                reply = stream.get_final_response()
        else:
            reply = self.client.responses.create(**asked)
        made = [each for each in reply.output if each.type == "function_call"]
        if self.style == "previous":
            self.previous, self.history = reply.id, []
        elif self.style == "references":
            self.history += [{"type": "item_reference", "id": each.id} for each in reply.output]
        else:
            self.history += [{"role": "assistant", "content": reply.output_text}] * bool(reply.output_text)
            self.history += [
                each.model_dump(include={"type", "call_id", "name", "arguments"}) for each in made
            ]
        return reply.output_text, [(each.call_id, each.name) for each in made]


@pytest.fixture(params=["chat", "chat stream", "responses", "responses stream", "previous", "references"])
def style(request):
    return request.param


def test_hidden_steps_and_mixed_calls_come_back_as_the_model_wrote_them(style):
    first = [Thinking("Hm.", provider_data=SIGNED), "Let me see.", ToolCall("clock", provider_data=SIGNED)]
    mixed = [ToolCall("locate", {"who": "a"}, provider_data=SIGNED), ToolCall("clock"), ToolCall("locate")]
    turns = [first, mixed, ToolCall("clock"), "Noon in Oslo.", "Bye."]
    direct = modelhook.Chat(scripted(*turns), tools=[clock, modelhook.Tool("locate")], system="Be kind.")
    waiting = direct.send("Where?").tool_calls
    results = [call.result(place) for call, place in zip(waiting, ["Oslo", "Rome"], strict=True)]
    rest = scripted(*turns[2:])
    expected = modelhook.generate(
        rest, messages=[*direct.messages, modelhook.Message.tool(*results)], tools=[clock]
    )

    model = scripted(*turns)
    with serving({"m": ServedModel(model, tools=[clock], system="Be kind.")}) as site:
        client = Client(site, style)
        text, made = client.say("Where?")
        assert (text, [name for _, name in made]) == ("Let me see.", ["locate", "locate"])
        client.answer(made[1][0], "Rome")
        client.answer(made[0][0], "Oslo")
        assert client.send() == ("Noon in Oslo.", [])
        client.say("Thanks")
    assert list(model.requests[-1].messages[:-1]) == expected.messages


def test_a_gemini_tool_loop_keeps_its_signatures(gemini, style):
    gemini.queue([calls("clock"), calls("locate", who="me")], calls("locate", who="you"), "Both.", "Bye.")
    with serving({"m": ServedModel("gemini/gemini-4-hydrogen", tools=[clock])}) as site:
        client = Client(site, style)
        text, made = client.say("Where?")
        while made:
            client.answer(made[0][0], "Oslo")
            text, made = client.send()
        assert (text, client.say("Thanks")[0]) == ("Both.", "Bye.")
    sent = gemini.requests[-1].data
    assert sent.count(b"thoughtSignature") >= 2
    assert sent.count(b"functionResponse") == 3
    assert not any(b"skip_thought" in each.data for each in gemini.requests)


def test_conversations_that_read_alike_never_get_each_others_steps():
    tickets = iter(range(100, 200))

    def ticket() -> int:
        """Open a ticket."""
        return next(tickets)

    model = scripted(*[ToolCall("ticket"), "Done."] * 4, "?", "?")
    with serving({"m": ServedModel(model, tools=[ticket])}) as site:
        clients = [Client(site, "chat", **user) for user in ({}, {}, {"user": "ana"}, {"user": "bo"})]
        for client in clients:
            client.say("Open a ticket")
        clients[0].say("Which?")
        clients[2].say("Which?")
    seen = [[r.content for m in each.messages for r in m.tool_results] for each in model.requests[-2:]]
    assert seen == [[], [102]]


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_reply_that_reads_alike_after_other_messages_brings_nothing_along(role):
    reply = "I am sorry, but I could not find that order. Please write to our support team for more help."
    private = Thinking("Ana's order.", provider_data=SIGNED)
    model = scripted([private, reply], reply, "?", "?")
    with serving({"m": model}) as site:
        ana, bo = Client(site, "chat"), Client(site, "chat")
        for client, name in (ana, "Ana"), (bo, "Bo"):
            client.history.append({"role": role, "content": f"This is {name}."})
            client.say("Where is my order?")
        ana.say("Why?")
        bo.say("Why?")
    assert [private in each.messages[-2].parts for each in model.requests[-2:]] == [True, False]


def test_a_users_long_reply_is_known_after_trimming_and_an_edited_one_is_left_alone():
    model = scripted("Hello.", ToolCall("clock"), "It is noon. " * 10, "?", "?")
    with serving({"m": ServedModel(model, tools=[clock])}) as site:
        client = Client(site, "chat", user="ana")
        client.say("Hi")
        client.say("Time?")
        client.history[:2] = [{"role": "system", "content": "It is Monday."}]
        client.say("Sure?")
        client.history[2]["content"] = "It is one."
        client.say("Sure?")
    assert [sum(m.role == "tool" for m in each.messages) for each in model.requests[-2:]] == [1, 0]


def test_a_client_cannot_have_a_server_tool_run():
    ran = []

    def pay() -> None:
        """Pay."""
        ran.append(1)

    function = {"name": "pay", "arguments": "{}"}
    asking = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}
    with serving([ServedModel(scripted(), tools=[pay])]) as site:
        refused = [
            site.chat(messages=[*HI, asking]),
            site.chat(messages=[*HI, asking, *HI]),
            site.chat(messages=[*HI, asking, {"role": "tool", "tool_call_id": "d", "content": "x"}]),
            site.post("/v1/responses", input=[*HI, {"type": "function_call", "call_id": "c", **function}]),
            site.chat(tool_choice={"type": "function", "function": {"name": "pay"}}),
            site.chat(tool_choice="required"),
            site.chat(tools=[{"type": "function", "function": {"name": "pay"}}]),
        ]
    assert ({each.status_code for each in refused}, ran) == ({400}, [])


def test_a_required_call_is_one_of_the_clients_own():
    def first_tool(request):
        return ToolCall(request.tools[0].name) if request.tool_choice == "required" else "No call."

    tools = [{"type": "function", "function": LOCATE}]
    with serving([ServedModel(scripted(first_tool, first_tool), tools=[clock])]) as site:
        [choice] = site.chat(tools=tools, tool_choice="required").json()["choices"]
    assert [each["function"]["name"] for each in choice["message"].get("tool_calls", ())] == ["locate"]


def test_observers_get_both_of_a_users_names():
    class Labels(modelhook.Observer):
        def started(self, step):
            seen.append(getattr(step, "metadata", None))

    seen = []
    with serving([ServedModel("mock/echo", middleware=[Labels()])]) as site:
        site.chat(user="shop", safety_identifier="ana", metadata={"page": "2"})
    assert seen[0] == {"page": "2", "user": "shop", "safety_identifier": "ana"}


def test_no_mix_of_calls_and_results_has_a_server_tool_run():
    ran, pick, statuses = [], random.Random(5), set()
    tools = [modelhook.tool(lambda: ran.append(1), name=name) for name in "ab"]
    with serving([ServedModel(scripted(*["Ok"] * 180), tools=tools)]) as site:
        for _ in range(60):
            made = [(pick.choice(["", "c", "call_2"]), pick.choice("ab")) for _ in range(pick.randint(1, 3))]
            answered = [id for id, _ in made if pick.random() < 0.6]
            asking = [{"id": id, "function": {"name": name}} for id, name in made]
            messages = [{"role": "assistant", "tool_calls": asking}]
            messages += [{"role": "tool", "tool_call_id": id, "content": "x"} for id in answered]
            items = [{"type": "function_call", "call_id": id, "name": name} for id, name in made]
            items += [{"type": "function_call_output", "call_id": id, "output": "x"} for id in answered]
            states = ["input-available", "output-available"]
            parts = [{"type": f"tool-{n}", "toolCallId": id, "state": pick.choice(states)} for id, n in made]
            shown = [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]
            statuses |= {
                site.chat(messages=HI + messages).status_code,
                site.post("/v1/responses", input=HI + items).status_code,
                site.post("/api/chat", messages=[*shown, {"role": "assistant", "parts": parts}]).status_code,
            }
    assert (ran, statuses) == ([], {200, 400})


def test_a_tool_that_needs_approval_runs_only_if_the_owner_approved_it():
    guarded = modelhook.tool(confirm=True)(clock)
    models = {
        name: ServedModel(scripted(ToolCall("clock"), "Noon."), tools=[guarded], approved=approved)
        for name, approved in (("asks", []), ("runs", ["clock"]))
    }
    with serving(models) as site:
        assert site.chat(model="asks").json()["error"]["code"] == "approval_required"
        assert site.chat(model="runs").json()["choices"][0]["message"]["content"] == "Noon."


def user_says(part):
    return {"messages": [{"role": "user", "content": [part]}]}


def test_a_field_that_cannot_be_honoured_is_named():
    chat = {
        "n": {"n": 2},
        "logprobs": {"logprobs": True},
        "logit_bias": {"logit_bias": {"1": 1}},
        "store": {"store": True},
        "extra_body": {"extra_body": {"a": 1}},
        "frequency_penalty": {"frequency_penalty": 0.5},
        "reasoning_effort": {"reasoning_effort": "high"},
        "temperature": {"temperature": "hot"},
        "max_tokens": {"max_tokens": 0},
        "max_completion_tokens": {"max_tokens": 5, "max_completion_tokens": 500},
        "tools[0].type": {"tools": [{"type": "custom"}]},
        "response_format.json_schema.schema": {
            "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 5}}}
        },
        "messages[0].role": {"messages": [{"role": "robot", "content": "x"}]},
        "messages[0].content[0].image_url.url": user_says(
            {"type": "image_url", "image_url": {"url": "gs://b/x"}}
        ),
        "stream_options.include_cost": {"stream_options": {"include_cost": True}},
        "messages[0].content[0].image_url.size": user_says(
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,cA==", "size": 5}}
        ),
        "messages[0].content[0].file.file_data": user_says(
            {"type": "file", "file": {"file_data": "data:image/png;base64,cA-_cA-_"}}
        ),
        "messages[0].content[0].file.file_id": user_says({"type": "file", "file": {"file_id": "f"}}),
    }
    responses = {
        "background": {"background": True},
        "truncation": {"truncation": "auto"},
        "conversation": {"conversation": "c"},
        "include": {"include": ["message.output_text.logprobs"]},
        "tools[0].type": {"tools": [{"type": "web_search"}]},
        "reasoning.effort": {"reasoning": {"effort": "low"}},
        "input[0].tool_calls": {"input": [{"role": "assistant", "content": "x", "tool_calls": [{}]}, *HI]},
    }
    with serving([scripted()]) as site:
        got = [site.chat(**each) for each in chat.values()]
        got += [site.post("/v1/responses", **{"input": "Hi"} | each) for each in responses.values()]
    assert [(each.status_code, each.json()["error"]["param"]) for each in got] == [
        (400, name) for name in [*chat, *responses]
    ]


def test_harmless_fields_work_and_options_reach_the_model():
    harmless = {"n": 1, "logprobs": False, "logit_bias": {}, "frequency_penalty": 0, "presence_penalty": 0.0}
    harmless |= {"user": "u", "store": False, "stop": None, "tools": [], "tool_choice": "auto", "audio": None}
    harmless |= {"parallel_tool_calls": True, "service_tier": "auto", "response_format": {"type": "text"}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cA==", "detail": "auto"}}
    messages = [{"role": "developer", "content": "Be brief."}, *user_says(image)["messages"]]
    model = scripted("Ok", "Ok")
    with serving([ServedModel(model, system="Be kind.", config={"seed": 1, "top_p": 1})]) as site:
        assert site.chat(**harmless).status_code == 200
        assert site.chat(messages=messages, max_tokens=5, stop="x", top_p=0.5).status_code == 200
    request = model.requests[1]
    assert request.options == {"seed": 1, "top_p": 0.5, "max_output_tokens": 5, "stop_sequences": ["x"]}
    assert request.messages[0].text == "Be kind.\n\nBe brief."
    assert request.messages[1].media == [Media("image/png", b"p")]


def test_a_usual_value_undoes_the_served_models_own():
    class Config(modelhook.GenerationConfig):
        frequency_penalty: float | None = None

    def tell(request):
        yield json.dumps(request.options)

    model = modelhook.Registry().define_model("t", "m", tell, config_type=Config)
    with serving([ServedModel(model, config={"frequency_penalty": 1, "stop_sequences": ["x"]})]) as site:
        sent = json.loads(site.chat(frequency_penalty=0, stop=[]).json()["choices"][0]["message"]["content"])
    assert sent == {"frequency_penalty": 0, "stop_sequences": []}


def test_an_image_in_a_system_message_is_refused():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cA\n=="}}
    with serving([ServedModel(scripted(), system="Be kind.")]) as site:
        refusal = site.chat(messages=[{"role": "system", "content": [image]}, *HI]).json()["error"]
    assert refusal["message"] == "A system message cannot hold Media."


def test_single_and_strict_calls_are_kept_to():
    model = scripted([ToolCall("locate"), ToolCall("locate")], ToolCall("locate", {"who": 5}))
    tools = [{"type": "function", "function": LOCATE | {"strict": True}}]
    with serving([model]) as site:
        [choice] = site.chat(tools=tools, parallel_tool_calls=False).json()["choices"]
        assert (len(choice["message"]["tool_calls"]), choice["finish_reason"]) == (1, "tool_calls")
        assert site.chat(tools=tools).json()["error"]["code"] == "bad_model_reply"


def test_numbers_keep_their_digits():
    model = scripted(ToolCall("locate", modelhook.parse_json('{"who": 1.234567890123456789}')), "Ok")
    with serving({"m": model}) as site:
        client = Client(site, "chat")
        client.answer(client.say("Hi")[1][0][0], "x")
        client.send()
    assert Decimal(str(model.requests[1].messages[1].tool_calls[0].arguments["who"])) == Decimal(
        "1.234567890123456789"
    )


class City(BaseModel):
    name: str


def test_typed_output_is_the_only_text():
    turns = [["Let me see.", ToolCall("clock")], "Oslo", '{"name": "Oslo"}']
    model = scripted(*turns, *turns, ['{"na', Finish("length")])
    with serving({"m": ServedModel(model, tools=[clock])}) as site:
        reply = site.openai.chat.completions.parse(model="m", messages=HI, response_format=City)
        with site.openai.responses.stream(model="m", input="Hi", text_format=City) as stream:
            assert (
                stream.get_final_response().output_parsed
                == reply.choices[0].message.parsed
                == City(name="Oslo")
            )
        with pytest.raises(openai.LengthFinishReasonError):
            site.openai.chat.completions.parse(model="m", messages=HI, response_format=City)


def test_responses_follow_the_open_responses_schema():
    source = Citation("web", "Clocks", "https://clocks.example", 6, 10)
    rich = [[Thinking("Hm."), "Look.", ToolCall("clock")], ["It is noon.", source, Usage(3, 4)]]
    failing = ["Half", modelhook.ProviderError("Down.")]
    model = scripted(*rich, *rich, ToolCall("locate"), ["Cut", Finish("length")], failing, "{}")
    kinds = {
        next(iter(each.model_fields["type"].annotation)).value: each
        for name, each in vars(spec).items()
        if name.endswith("StreamingEvent")
    }
    with serving([ServedModel(model, tools=[clock])]) as site:
        asked = {"input": "Hi", "tools": [{"type": "function", **LOCATE}]}
        whole = spec.ResponseResource.model_validate(site.post("/v1/responses", **asked).json())
        streams = [events(site.post("/v1/responses", **asked, stream=True)) for _ in range(4)]
        typed = {"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}}
        spec.ResponseResource.model_validate(site.post("/v1/responses", input="Hi", text=typed).json())
    for stream in streams:
        assert [kinds[each["type"]].model_validate(each).sequence_number for each in stream] == list(
            range(len(stream))
        )
    assert [each[-1]["response"]["status"] for each in streams] == [
        "completed",
        "completed",
        "incomplete",
        "failed",
    ]
    [text] = whole.output[-1].content
    [span] = [each.root for each in text.annotations]
    assert (text.text, text.text[span.start_index : span.end_index]) == ("Look.\n\nIt is noon.", "noon")
    assert streams[0][-1]["response"]["output"][-1]["content"][0]["text"] == text.text
    assert whole.usage.total_tokens == 7


def test_a_response_is_not_kept_with_store_off():
    with serving({"m": "mock/echo"}) as site:
        reply = site.openai.responses.create(model="m", input="Hi", store=False)
        with pytest.raises(openai.NotFoundError, match="previous_response_id"):
            site.openai.responses.create(model="m", input="Hi", previous_response_id=reply.id)


def test_serving_writes_nothing_to_the_owners_history(monkeypatch, tmp_path):
    monkeypatch.setenv("MODELHOOK_HOME", str(tmp_path))
    monkeypatch.setenv("MODELHOOK_HISTORY", str(tmp_path / "mine.db"))
    with serving({"m": "mock/echo"}) as site:
        site.chat()
        site.post("/v1/responses", input="Hi", store=False)
        assert list(tmp_path.glob("*.db")) == []
        site.post("/v1/responses", input="Hi")
    assert [each.name for each in tmp_path.glob("*.db")] == ["serve.db"]


def test_any_text_arrives_as_it_was_written():
    pick = random.Random(7)
    pieces = [
        "".join(pick.choices('a"\\\n\r\u2028\x85\x00é😀 data:', k=pick.randint(1, 9))) for _ in range(3000)
    ]
    with serving({"m": scripted(pieces, pieces)}) as site:
        assert {Client(site, each).say("Hi")[0] for each in ("chat stream", "responses stream")} == {
            "".join(pieces)
        }


def test_a_damaged_request_never_is_a_server_error():
    function = {"name": "locate", "arguments": "{}"}
    asking = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}
    text = [{"type": "text", "text": "Hi"}]
    tool = {"type": "tool-locate", "toolCallId": "c", "state": "approval-responded", "approval": {"id": "x"}}
    good = {
        "/v1/chat/completions": {
            "messages": [
                {"role": "user", "content": text},
                asking,
                {"role": "tool", "tool_call_id": "c"},
                *HI,
            ],
            "tools": [{"type": "function", "function": LOCATE}],
            "response_format": {"type": "text"},
            "metadata": {},
        },
        "/v1/responses": {
            "input": [
                *HI,
                {"type": "function_call", "call_id": "c", **function},
                {"type": "function_call_output", "call_id": "c"},
                *HI,
            ],
            "text": {"format": {"type": "text"}},
            "reasoning": {"summary": "auto"},
            "tools": [{"type": "function", **LOCATE}],
        },
        "/api/chat": {"messages": [{"role": "user", "parts": text}, {"role": "assistant", "parts": [tool]}]},
        "/v1/embeddings": {"input": ["a"], "dimensions": 4, "encoding_format": "float"},
    }
    pick = random.Random(3)
    with serving(["mock/echo"]) as site:
        for path, body in list(good.items()) * 60:
            holder = body = json.loads(json.dumps(body))
            while True:
                key = pick.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
                if not (holder[key] and isinstance(holder[key], dict | list)) or pick.random() < 0.25:
                    break
                holder = holder[key]
            holder[key] = pick.choice([None, 5, -1.5, "", "x", True, [], {}, [None], [[]], {"a": {}}])
            assert site.post(path, **body).status_code < 500, body


def test_embeddings_in_both_encodings():
    with serving({"m": "mock/echo"}) as site:
        plain = site.openai.embeddings.create(
            model="m", input=["a", "b"], encoding_format="float", dimensions=4
        )
        packed = site.openai.embeddings.create(model="m", input="b", dimensions=4)
        with pytest.raises(openai.BadRequestError, match="token ids"):
            site.openai.embeddings.create(model="m", input=[[1, 2]])
    assert [each.embedding for each in plain.data] == modelhook.embed(
        "mock/echo", ["a", "b"], config={"dimensions": 4}
    )
    assert packed.data[0].embedding == pytest.approx(plain.data[1].embedding)


def test_workers_spend_from_one_budget():
    models = [ServedModel("mock/echo", budget=Budget(requests=3))]
    with serving(models) as one, serving(models) as two:
        got = [site.chat() for site in (one, two, one, two, one)]
    assert [each.status_code for each in got] == [200, 200, 200, 429, 429]
    assert got[-1].json()["error"]["code"] == "insufficient_quota"
