"""Each thing that a real Ollama does silently, and what the plugin makes of it."""

import json
import re
import uuid
from contextlib import nullcontext
from typing import Annotated, Literal

import httpx
import ollama
import ollama_server
import pytest
from pydantic import BaseModel, Field

import modelhook
import modelhook_ollama
from modelhook import ConfigError, ContextLengthError, Media, Message, UnsupportedError
from modelhook.testing import ModelConformance

pytestmark = pytest.mark.usefixtures("real_ollama")

MODEL, EMBEDDER = "ollama/granite350", "ollama/all-minilm"
WEAK, PLAIN = "ollama/smol360", "ollama/smol360-plain"
SHORT = {"temperature": 0, "max_output_tokens": 8}
ENOUGH = {"temperature": 0, "max_output_tokens": 60}


def get_order_status(order_id: str) -> str:
    """Look up the status of an order."""
    return "shipped"


def get_time() -> str:
    """Tell the time."""
    return "noon"


class Order(BaseModel):
    status: Literal["lost", "shipped"]


class Tap(httpx.HTTPTransport):
    """Keeps the chat requests and the server's answers. `extra` is added to each request."""

    def __init__(self):
        super().__init__()
        self.chats, self.extra = [], {}
        self.registry = modelhook.Registry()

    def handle_request(self, request):
        if request.url.path != "/api/chat":
            return super().handle_request(request)
        body = json.loads(request.content)
        answer = super().handle_request(httpx.Request("POST", request.url, json=body | self.extra))
        data = json.loads(answer.read())
        self.chats.append((body, data))
        if "_debug_info" in data:  # the prompt becomes the reply
            data = {"message": {"content": data["_debug_info"]["rendered_template"]}, "done": True}
        return httpx.Response(answer.status_code, json=data)

    def generate(self, *args, **options):
        return modelhook.generate(*args, **options, registry=self.registry)


@pytest.fixture
def tap(real_ollama):
    with httpx.Client(transport=(transport := Tap())) as client:
        modelhook_ollama.init(modelhook_ollama.Config(http_client=client), registry=transport.registry)
        yield transport


@pytest.fixture
def tiny_window(real_ollama, command):
    """The weak model under another name, whose window starts at 64 tokens."""
    command("create", "tiny-window", "--force", "--from", WEAK, "-o", "num_ctx", 64)
    yield "ollama/tiny-window"
    command("delete", "tiny-window")


def test_a_model_is_created_from_a_file_shown_listed_and_deleted(command):
    name = f"made-{uuid.uuid4().hex[:8]}"
    create = ["create", name, "--from", ollama_server.GGUF, "-o", "stop", "END", "-o", "top_k", 3]
    assert command(*create).stdout == f"Created {name}.\n"
    try:
        assert re.search(r"context length +32768\n.*top_k 3", command("show", name).stdout, re.DOTALL)
        assert json.loads(command("show", name, "--json").stdout)["details"]["family"] == "granite"
        assert f"{name}:latest" in command("list").stdout
        with pytest.raises(ConfigError, match="--force"):
            command(*create)
    finally:
        command("delete", name)
    with pytest.raises(modelhook.NotFoundError):
        command("delete", name)


def test_a_file_that_the_server_lacks_is_uploaded_and_judged(command, tmp_path):
    (file := tmp_path / "notes.gguf").write_text("No model.")
    with pytest.raises(modelhook.ProviderError, match=r"(?i)magic|GGUF"):
        command("create", "never-made", "--from", file)


def test_a_long_conversation_gets_a_larger_window_and_keeps_it(tap, tiny_window):
    history = [Message.user("word " * 60), Message.model("Noted.")]
    first = tap.generate(tiny_window, "Hi", messages=history, config=SHORT)
    tap.generate(tiny_window, "Hi", config=SHORT)
    assert first.usage.input_tokens > 80
    assert [each.kind for each in first.adjustments] == ["context_window"]
    assert [body["options"].get("num_ctx") for body, _ in tap.chats] == [None, 128, 128]


@pytest.mark.parametrize("call", ["generate", "stream"], indirect=True)
def test_a_fixed_window_cuts_neither_prompt_nor_reply(call):
    config = {"temperature": 0, "num_ctx": 32}
    with pytest.raises(ContextLengthError, match=r"The prompt .* 32 tokens"):
        call(WEAK, "word " * 40, config=config)
    with pytest.raises(ContextLengthError, match=r"The reply .* 32 tokens") as caught:
        call(WEAK, "Write a long story.", config=config)
    assert caught.value.partial.text


def test_a_window_above_the_models_limit_is_refused():
    with pytest.raises(ConfigError, match="at most 8192"):
        modelhook.generate(WEAK, "Hi", config={"num_ctx": 8193})


def test_text_too_long_to_embed_is_refused_unless_it_may_be_cut():
    texts = ["short", "word " * 600]
    with pytest.raises(ContextLengthError, match="512 tokens"):
        modelhook.embed(EMBEDDER, texts)
    vectors = modelhook.embed(EMBEDDER, texts, config={"truncate": True, "dimensions": 16})
    assert list(map(len, vectors)) == [16, 16]


@pytest.mark.parametrize(
    ("model", "prompt", "config", "error", "says"),
    [
        (MODEL, ["What is this?", Media("image/png", b"\x89PNG")], {}, UnsupportedError, "media"),
        (MODEL, "Hi", {"temprature": 0}, ConfigError, "temperature"),
        (MODEL, "Hi", {"think": True}, UnsupportedError, "think"),
        (EMBEDDER, "Hi", {}, UnsupportedError, "not a chat model"),
        ("ollama/absent", "Hi", {}, modelhook.NotFoundError, "`ollama pull absent`"),
    ],
    ids=["image", "misspelt-option", "think", "embedder", "missing-model"],
)
def test_what_the_model_cannot_serve_is_refused_before_it_is_asked(tap, model, prompt, config, error, says):
    with pytest.raises(error, match=says):
        tap.generate(model, prompt, config=config)
    assert not tap.chats


def test_a_tools_whole_schema_reaches_the_model(tap):
    class Cat(BaseModel):
        kind: Literal["cat"]
        lives: int = Field(9, ge=1)

    class Dog(BaseModel):
        kind: Literal["dog"]
        home: Annotated[str, Field(json_schema_extra={"format": "uri"})]
        puppies: list["Dog"]

    def adopt(pet: Annotated[Cat | Dog, Field(discriminator="kind")], prices: dict[str, float]) -> None:
        """Adopt a pet."""

    tap.extra = {"_debug_render_only": True}
    prompt = tap.generate(WEAK, "Hi", tools=[adopt], tool_choice="auto").text
    [shown] = json.loads(prompt.partition("<tools>")[2].partition("</tools>")[0])
    assert shown == tap.chats[0][0]["tools"][0]
    parameters = shown["function"]["parameters"]
    cat, dog = (each["properties"] for each in parameters["properties"]["pet"]["anyOf"])
    assert (cat["kind"]["enum"], cat["lives"]["description"]) == (["cat"], "(default: 9, minimum: 1)")
    assert dog["home"]["description"] == '(format: "uri")'
    assert (dog["puppies"]["items"], list(parameters["$defs"])) == ({"$ref": "#/$defs/Dog"}, ["Dog"])
    assert "additionalProperties" in parameters["properties"]["prices"]["description"]


def test_an_ordinary_function_gives_the_same_prompt_as_through_the_plain_client(tap, real_ollama):
    def find_flights(city: str, seats: int = 1, airline: str | None = None) -> str:
        """Find flights.

        Args:
            city: Where to.
            seats: How many.
            airline: Whose.
        """

    plain = ollama._utils.convert_function_to_tool(find_flights).model_dump(exclude_none=True)
    plain["function"]["parameters"]["required"] = ["city"]  # the client overlooks that seats has a default
    tap.extra = {"_debug_render_only": True}
    ours = tap.generate(MODEL, "Hi", tools=[find_flights]).text
    tap.extra["tools"] = [plain]
    assert ours == tap.generate(MODEL, "Hi", tools=[find_flights]).text


def test_a_recursive_output_with_a_pattern_is_enforced():
    class Part(BaseModel):
        code: str = Field(pattern=r"^[A-Z]-\d{2}$")
        inside: list["Part"] = Field(max_length=0)

    assert modelhook.generate(MODEL, "Part A-17", output=Part, config=ENOUGH, output_retries=0).output.code


@pytest.mark.parametrize("model", [MODEL, PLAIN])
def test_a_required_call_runs_and_then_the_answer_is_formatted(model):
    reply = modelhook.generate(
        model,
        "Where is order A-17?",
        tools=[get_order_status],
        tool_choice="required",
        output=Order,
        config=ENOUGH,
    )
    assert reply.messages[1].tool_calls[0].arguments == {"order_id": "A-17"}
    assert reply.output == Order(status="shipped")


@pytest.mark.parametrize(("choice", "names"), [("get_time", ["get_time"]), ("none", [])])
def test_a_choice_holds_against_the_prompt(choice, names):
    tools = [get_order_status, get_time]
    config = ENOUGH if names else SHORT
    reply = modelhook.generate(
        MODEL, "Where is order A-17?", tools=tools, tool_choice=choice, run_tools=False, config=config
    )
    assert [each.name for each in reply.tool_calls] == names


def test_a_model_without_tools_can_just_answer():
    reply = modelhook.generate(
        PLAIN, "What is the capital of France?", tools=[get_order_status], config=ENOUGH
    )
    assert [each.role for each in reply.messages] == ["user", "model"]


def test_a_call_written_as_prose_is_recovered(tap):
    tap.extra = {"tools": []}  # with only examples to go by, the model copies their form
    examples = [
        message
        for order in ("B-2", "C-31")
        for message in (
            Message.user(f"Where is order {order}?"),
            Message.model(f'[get_order_status("{order}")]'),
        )
    ]
    reply = tap.generate(
        WEAK,
        "Where is order A-17?",
        messages=examples,
        tools=[get_order_status],
        run_tools=False,
        config=ENOUGH,
    )
    assert tap.chats[0][1]["message"]["content"] == '[get_order_status("A-17")]'
    assert (reply.text, reply.tool_calls[0].arguments) == ("", {"order_id": "A-17"})


@pytest.mark.parametrize("model", [MODEL, PLAIN])
def test_later_turns_of_a_tool_loop_reuse_the_prompt_cache(tap, real_ollama, model):
    """The cache holds a prefix. Cached tokens count as evaluated, so only the printed times show a hit."""
    system = f"{uuid.uuid4()} " + "Customers ask about their orders, and you look each one up. " * 20
    tap.generate(
        model,
        "Where is order A-17?",
        system=system,
        tools=[get_order_status],
        tool_choice="required",
        config=ENOUGH,
    )
    (first_body, first), (second_body, second), *_ = tap.chats
    with httpx.Client(base_url=real_ollama, trust_env=False, timeout=60) as client:
        before, after = (
            client.post("/api/chat", json=body | {"_debug_render_only": True}).json()["_debug_info"]
            for body in (first_body, second_body)
        )
    assert after["rendered_template"].startswith(before["rendered_template"])
    assert second["prompt_eval_count"] > first["prompt_eval_count"]
    for turn in first, second:
        print(f"{turn['prompt_eval_count']} prompt tokens in {turn['prompt_eval_duration'] / 1e6:.0f} ms")


async def test_models_are_listed():
    assert {MODEL, PLAIN, EMBEDDER} <= {each.id for each in await modelhook.Registry().list_models("ollama")}


class TestConformance(ModelConformance):
    config = {"temperature": 0, "max_output_tokens": 32}  # noqa: RUF012

    @pytest.fixture
    def model(self, real_ollama):
        return MODEL

    def connect(self, url, key):
        registry = modelhook.Registry()
        modelhook_ollama.init(modelhook_ollama.Config(url, key), registry=registry)
        return modelhook_ollama.model("granite350", registry=registry)


@pytest.mark.parametrize(("opening", "is_held"), [("", False), ("First I count to 200: 1, 2, 3,", True)])
def test_only_a_model_that_runs_on_despite_its_switch_is_held_back(command, tmp_path, opening, is_held):
    name, template = f"switched-{is_held}".lower(), tmp_path / "template"
    template.write_text(
        "{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>"
        "{{ if and $.Think .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|end_of_text|>\n"
        "{{ end }}<|start_of_role|>assistant<|end_of_role|>" + opening
    )
    command("create", name, "--force", "--from", MODEL, "--template", template)
    pieces = []
    try:
        with (
            pytest.raises(modelhook.ReplyError, match="length limit") if is_held else nullcontext(),
            modelhook.stream(f"ollama/{name}", "Count to 20.", config=SHORT | {"think": False}) as stream,
        ):
            pieces += (chunk.text for chunk in stream if chunk.text)
    finally:
        command("delete", name)
    assert not pieces if is_held else len(pieces) > 3
