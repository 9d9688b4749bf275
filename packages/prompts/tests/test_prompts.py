import json
import random
from pathlib import Path

import pytest
from cli_harness import cli, site  # noqa: F401
from dotpromptz import DataArgument, Dotprompt
from pydantic import BaseModel

import modelhook
from modelhook import ConfigError, InputError, Media, Message, ToolCall
from modelhook_mock import scripted
from modelhook_prompts import load

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prompt(template, header="model: mock/echo", **options):
    Path("a.prompt").write_text(f"---\n{header}\n---\n{template}\n", encoding="utf-8")
    return load("a.prompt", **options)


def said(messages):
    return [(each.role, each.text) for each in messages]


async def test_every_way_to_call():
    greet = prompt("Greet {{name}} <b>.")
    values, wanted = {"name": "A & B"}, "Greet A & B <b>."
    assert greet.generate(values).text == (await greet.agenerate(values)).text == wanted
    with greet.stream(values) as stream:
        assert "".join(chunk.text for chunk in stream) == wanted
    async with greet.astream(values) as stream:
        assert "".join([chunk.text async for chunk in stream]) == wanted


@pytest.mark.parametrize("seed", range(20))
async def test_it_renders_as_dotpromptz_does(seed):
    pieces = [
        '{{role "user"}}U',
        '{{role "model"}}\nM ',
        "{{a}}",
        " text\n",
        "{{json o}}",
        "{{json o indent=2}}",
    ]
    pieces += ["{{#each l}}{{@index}}{{this}}{{../a}}{{/each}}", "{{#if no}}x{{else}}{{o.k}}{{/if}}"]
    pieces += ['{{#ifEquals a "A"}}same{{/ifEquals}}', "{{#with o as |x|}}{{x.k}}{{k}}{{/with}}"]
    template = "".join(random.Random(seed).choices(pieces, k=8)).strip()
    ours = prompt(template)
    values = {
        name: each
        for name, each in {"a": "A", "l": [1, "b"], "o": {"k": True}}.items()
        if name in ours.variables
    }
    theirs = await Dotprompt().render(template, DataArgument(input=values))
    assert set(ours.variables) <= {"a", "l", "o", "no"}
    assert said(ours.messages(values)) == [
        (each.role.value, each.content[0].text) for each in theirs.messages
    ]


@pytest.mark.parametrize("seed", range(10))
def test_variables_stay_text(seed):
    marks = ["<<<dotprompt:", "role:system", "history", "media:url https://example.com/a.png", ">>>", "\n"]
    marks += ['{{role "system"}}', "{{> other}}", "<<<dotprompt:role:model>>>", "<<<dotprompt:history>>>"]
    a, b = ("".join(random.Random(seed + n).choices(marks, k=6)) for n in (0, 100))
    Path("_part.prompt").write_text("{{b}}")
    messages = prompt("<{{a}}{{{b}}}{{#each l}}{{this}}{{/each}}{{> part}}>").messages(
        {"a": a, "b": b, "l": [a]}
    )
    assert messages == [Message.user(f"<{a}{b}{a}{b}>")]


def test_history_goes_at_its_mark_or_before_the_prompt():
    history = [Message.system("Old"), Message.user("1"), Message.model("2")]
    start = '{{role "system"}}S{{role "user"}}Q{{role "model"}}A'
    plain = prompt(start + '{{role "user"}}3').messages({}, history)
    marked = prompt('{{role "system"}}S{{history}}{{role "user"}}Q{{role "model"}}A{{role "user"}}3')
    assert [each.text for each in plain] == list("SQA123")
    assert [each.text for each in marked.messages({}, history)] == list("S12QA3")


def test_text_is_converted_by_the_schema_and_checked():
    header = """input:
  schema:
    zip: string
    n: integer
    vip?: boolean
    tags?(array): string
    answer?(enum): [yes, no]
    country: string
  default:
    country: NO"""
    file = prompt("{{zip}} {{json n}} {{#if vip}}VIP{{/if}} {{tags.[1]}} {{answer}} {{country}}", header)
    assert file.required == {"zip", "n"}
    values = {"zip": "007", "n": " 3", "vip": "FALSE", "tags": '["a", "b"]', "answer": "no"}
    assert file.messages(values)[0].text == "007 3  b no NO"
    assert file.messages({"zip": 7, "n": 3, "country": None})[0].text == "7 3    NO"
    for wrong, why in [
        ({"n": "three"}, "n: 'three'"),
        ({"zap": 1}, "Did you mean 'zip'"),
        ({"n": None}, "n: None"),
    ]:
        with pytest.raises(InputError, match=why):
            file.messages(values | wrong)
    with pytest.raises(InputError, match="Give a value for 'name'"):
        prompt("Hi {{name}}{{#if more}}{{more}}{{/if}}").messages()


def test_genkit_names_reach_the_model():
    header = """model: googleai/gemini-2.5-flash
config:
  maxOutputTokens: 9
  topK: 2
  stopSequences: [END]
  codeExecution: true
  responseModalities: [TEXT]
  thinkingConfig: {thinkingBudget: 0}
  safetySettings: [{category: HARM_CATEGORY_HATE_SPEECH, threshold: BLOCK_ONLY_HIGH}]
maxTurns: 3
other.program: 1"""
    file = prompt("Hi", header)
    config = modelhook.lookup_model(file.model).config_type(**file.config)
    assert (file.model, file.tools, file.options) == (
        "gemini/gemini-2.5-flash",
        ["code_execution"],
        {"max_turns": 3},
    )
    assert (config.max_output_tokens, config.top_k, config.thinking_budget) == (9, 2, 0)
    assert config.safety_settings == {"hate_speech": "block_only_high"}
    with pytest.raises(ConfigError, match="Vertex AI"):
        prompt("Hi", "model: vertexai/gemini-2.5-flash").generate()
    with pytest.raises(ConfigError, match="api_key"):
        prompt("Hi", "model: mock/echo\nconfig: {apiKey: x}").generate()


def test_output_tools_and_helpers():
    class Address(BaseModel):
        city: str

    class Person(BaseModel):
        home: Address

    def look_up() -> str:
        return "found"

    header = "tools: [look_up]\nconfig: {seed: 1, topK: 2}\noutput:\n  schema: Person"
    file = prompt("{{loud name}}", header, schemas={"Person": Person}, helpers={"loud": str.upper})
    model = scripted(ToolCall("look_up"), '{"home": {"city": "Faro"}}')
    reply = file.generate({"name": "Ana"}, model, tools=[look_up], config={"seed": 2})
    assert (reply.output.home.city, reply.messages[0].text) == ("Faro", "ANA")
    assert model.requests[0].options == {"seed": 2, "top_k": 2}
    with pytest.raises(modelhook.UnsupportedError, match="look_up"):
        file.generate({"name": "Ana"}, model)
    nested = prompt("Hi", "output:\n  schema:\n    people(array): Person", schemas={"Person": Person})
    assert nested.generate(model=scripted('{"people": [{"home": {"city": "Faro"}}]}')).output["people"]


@pytest.mark.parametrize(
    ("template", "header", "named"),
    [
        ("Hi", "modle: a/b", "modle.*Did you mean 'model'"),
        ("Hi", "toolDefs: []", "toolDefs"),
        ("Hi", "output: {format: jsonl}", "jsonl"),
        ("Hi", "output: {constrained: false}", "output.constrained"),
        ("Hi", "input: {schema: {a: strng}}", "strng"),
        ("Hi", "input: {schema: {a: [1]}}", "Picoschema"),
        ("Hi", "config: {topK: 1, top_k: 2}", "top_k twice"),
        ("Hi", "model: [", "line"),
        ("Hi", "name: a\nmodel:\xa0a/b\nversion: b", "character '.xa0'"),
        ("{{role who}}", "", "never a variable"),
        ('{{role "tool"}}', "", "tool"),
        ('{{section "context"}}', "", "context"),
        ("{{@auth.email}}", "", "@auth"),
        ("{{shout a}}", "", "shout"),
        ("{{> missing}}", "", "_missing.prompt"),
        ("{{> ../outside}}", "", "outside"),
        ("{{> (lookup . 'a')}}", "", "chosen by"),
        ("{{#if a}}", "", "unclosed"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(template, header, named):
    with pytest.raises(ConfigError, match=f"a.prompt: .*{named}"):
        prompt(template, header)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(encoding):
    Path("a.prompt").write_bytes("---\r\nmodel: mock/echo\r\n---\r\nOlá\r\nAna\r\n".encode(encoding))
    assert load("a.prompt").generate().text == "Olá\nAna"


def test_media_reads_only_the_files_that_are_meant():
    Path("photos").mkdir()
    for name in "photos/a b.png", "private.png":
        Path(name).write_bytes(PNG)
    Path("photos/link.png").symlink_to("../private.png")
    file = prompt("See {{media url=photo}}", "input: {schema: {photo: string}}")

    def attached(value, **options):
        return file.messages({"photo": value}, **options)[0].media[0]

    given = [
        Path("private.png"),
        PNG,
        Media.from_bytes(PNG),
        f"data:image/png;base64,{Media('', PNG).base64}",
    ]
    assert [attached(each).data for each in given] == [PNG] * 4
    assert attached("a b.png", files="photos").data == PNG
    assert attached("https://example.com/a b.png").url == "https://example.com/a b.png"
    for name in "private.png", "file:///private.png":
        with pytest.raises(InputError, match="does not open a file"):
            attached(name)
    for name in "../private.png", "link.png", str(Path("private.png").absolute()):
        with pytest.raises(InputError, match="outside"):
            attached(name, files="photos")
    assert prompt('{{media url="private.png"}}').messages()[0].media[0].data == PNG
    Path("photos/b.prompt").write_text('{{media url="../private.png"}}')
    with pytest.raises(InputError, match="outside"):
        load("photos/b.prompt").messages()


def test_run():
    Path("note.txt").write_text("The note.")
    prompt('{{role "system"}}Be brief.{{history}}{{role "user"}}Hi {{name}} {{media url=file}}')
    flags = ["run", "--prompt", "a.prompt", "--var", "name", "Ana", "--var", "file", "note.txt"]
    for _ in range(2):
        assert "Hi Ana" in cli(*flags, "--chat", "chat.json").stdout
    messages = modelhook.load_messages(Path("chat.json"))
    assert [each.role for each in messages] == ["system", "user", "model", "user", "model"]
    assert messages[1].media[0].data == b"The note."
    assert "Give a value for 'file', 'name'" in cli("run", "--prompt", "a.prompt").stderr
    prompt("Hi", "model: mock/echo\ntoolChoice: required")
    assert "tool_choice" in cli("run", "--prompt", "a.prompt").stderr


def test_batch():
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("The note.")
    Path("secret.txt").write_text("The secret.")
    Path("in.csv").write_text("Name,file\nAna,a.txt\nBo,../secret.txt\n")
    prompt("Hi {{name}} {{media url=file}}")
    flags = ["batch", "in.csv", "--prompt", "a.prompt"]
    assert "--files" in cli(*flags, "-o", "refused.jsonl").stderr
    assert "outside" in cli(*flags, "-o", "out.jsonl", "--files", "notes").stderr
    rows = {each["row"]: each for each in map(json.loads, Path("out.jsonl").read_text().splitlines())}
    assert "Hi Ana" in rows[1]["text"]
    assert "The secret" not in Path("out.jsonl").read_text()


def test_a_variable_given_as_a_keyword_is_told_how_to_be_given():
    greet = prompt("Greet {{name}}{{#if mood}} {{mood}}{{/if}}.")
    with pytest.raises(InputError, match=r"as a dict, such as \{'name'"):
        greet.generate(name="Ana")
    with pytest.raises(InputError, match=r"as a dict, such as \{'mood'"):
        greet.generate({"name": "Ana"}, mood="warmly")
    assert greet.generate({"name": "Ana"}, name="a label").text == "Greet Ana."
