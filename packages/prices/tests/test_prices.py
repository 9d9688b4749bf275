"""Prices, worked out by hand from the makers' lists and held against the costs that OpenRouter reported."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest
from faulty import FaultyServer

import modelhook
import modelhook_openai
import modelhook_prices
from modelhook import ConfigError, Usage
from modelhook_prices import cost, set_price

CLAUDE = {"model": "anthropic/claude-sonnet-4-5", "server": "api.anthropic.com"}
GPT = {"model": "openai/gpt-5.4", "server": "api.openai.com"}
GOOGLE = "generativelanguage.googleapis.com"


@pytest.fixture(autouse=True)
def _no_own_prices(monkeypatch):
    monkeypatch.setattr(modelhook_prices, "_own", {})


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage(**CLAUDE), "0"),
        (Usage(1000, 100, 60, **CLAUDE), "0.0045"),  # thinking is a share of the output
        (Usage(10_000, 0, 0, 6000, 3000, **CLAUDE), "0.01605"),
        (Usage(3000, 0, 0, 0, 3000, details={"cache_write_1h_tokens": 1000}, **CLAUDE), "0.0135"),
        (Usage(1000, details={"web_searches": 2, "maps_searches": 0}, **CLAUDE), "0.023"),
        (Usage(1000, tier="batch", **CLAUDE), "0.0015"),
        (Usage(1000, tier="fast", model="anthropic/claude-opus-5", server="api.anthropic.com"), "0.01"),
        (Usage(272_000, 1000, **GPT), "0.695"),
        (Usage(300_000, 1000, **GPT), "1.5225"),
        (Usage(1000, tier="flex", **GPT), "0.00125"),
        (Usage(1000, details={"file_searches": 2}, **GPT), "0.0075"),
        (
            Usage(
                1000,
                0,
                0,
                200,
                details={"input_audio_tokens": 500},
                model="gemini/gemini-2.0-flash",
                server=GOOGLE,
            ),
            "0.000385",
        ),
        (
            Usage(
                0,
                1300,
                details={"output_image_tokens": 1290},
                model="gemini/gemini-2.5-flash-image",
                server=GOOGLE,
            ),
            "0.038725",
        ),
        (Usage(1_000_000, model="openai/text-embedding-3-small", server="api.openai.com"), "0.02"),
        (Usage(1_000_000, model="groq/llama-3.3-70b-versatile", server="api.groq.com"), "0.59"),
        (Usage(1000, model="openai/gpt-5.4", server="mine.openai.azure.com"), "0.0025"),
        (Usage(1000, model="openai/claude-sonnet-4-5", server="127.0.0.1:4000"), "0.003"),
        (Usage(1000, model="openai/anthropic/claude-sonnet-4-5", server="localhost"), "0.003"),
        (Usage(1_000_000, model="openai/text-embedding-3-small", server="localhost"), "0.02"),
        (
            Usage(
                1_000_000,
                model="gemini/publishers/google/models/gemini-2.0-flash",
                server="aiplatform.googleapis.com",
            ),
            "0.1",
        ),
        (Usage(1000, model="llm/gpt-5.4"), "0.0025"),
    ],
)
def test_every_billed_part_counts(usage, dollars):
    assert cost(usage) == Decimal(dollars)


@pytest.mark.parametrize(
    "usage",
    [
        Usage(1000),
        Usage(model="anthropic/claude-unheard-of", server="api.anthropic.com"),
        Usage(1000, model="openai/gpt-5.4", server="gateway.example.com"),
        Usage(1000, model="openai/gpt-oss-120b", server="localhost"),
        Usage(1000, model="openai/deepseek-chat", server="localhost"),
        Usage(1000, tier="priority", **CLAUDE),
        Usage(1000, details={"code_sessions": 1}, **GPT),
        Usage(1000, details={"web_searches": 1}, model="groq/llama-3.3-70b-versatile", server="api.groq.com"),
        Usage(
            1000,
            details={"input_audio_tokens": 9},
            model="openai/gpt-4o-audio-preview",
            server="api.openai.com",
        ),
        Usage(model="openai/whisper-1", server="api.openai.com"),
        Usage(10, 0, 0, 20, **CLAUDE),
        Usage(1000, 0, 0, 0, 900, model="groq/llama-3.3-70b-versatile", server="api.groq.com"),
    ],
)
def test_one_unknown_part_makes_the_price_unknown(usage):
    assert cost(usage) is None


def test_a_program_gives_its_own_price():
    own = {"model": "openai/mine", "server": "gateway.example.com"}
    set_price("openai/mine", input=0.1, output="2", cached=0, cache_write_1h=1, input_audio=3)
    assert cost(Usage(2_000_000, 1_000_000, 0, 1_000_000, **own)) == Decimal("2.1")
    assert cost(Usage(2_000_000, details={"input_audio_tokens": 1_000_000}, **own)) == Decimal("3.1")
    assert cost(Usage(details={"web_searches": 1}, **own)) is None
    set_price("openai/mine", like="anthropic/claude-sonnet-4-5")
    assert cost(Usage(1000, **own)) == Decimal("0.003")
    modelhook_prices.forget_price("openai/mine")
    assert cost(Usage(1000, **own)) is None


@pytest.mark.parametrize(
    "bad",
    [
        {},
        {"output": 1},
        {"input": -1},
        {"input": "nan"},
        {"input": "$3"},
        {"input": 1, "like": "a/b"},
        {"like": "b"},
    ],
)
def test_a_bad_price_is_refused(bad):
    with pytest.raises(ConfigError):
        set_price("openai/mine", **bad)


def test_a_reply_has_its_cost(claude, call):
    assert call("anthropic/claude-sonnet-4-6", "Hi", tools=["web_search"]).cost == Decimal("0.01675")


def test_a_budget_in_dollars_needs_a_price(claude):
    with pytest.raises(modelhook.ModelhookError, match="price"):
        modelhook.generate("anthropic/unheard-of", "Hi", budget=modelhook.Budget(dollars=1))
    assert not claude.bodies
    set_price("anthropic/unheard-of", input=1, output=2)
    reply = modelhook.generate("anthropic/unheard-of", "Hi", budget=modelhook.Budget(dollars=1))
    assert reply.cost == Decimal("0.00002")


def test_a_model_that_is_served_under_another_name_has_the_price_of_its_own():
    with FaultyServer() as server:
        counts = {"prompt_tokens": 1000, "completion_tokens": 0}
        answer = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}], "usage": counts}
        server.default = lambda handler: handler.answer(200, json.dumps(answer).encode())
        where = {"base_url": server.url, "served_as": "far", "registry": modelhook.Registry()}
        set_price(model := modelhook_openai.define_model("near", **where), input=1, output=2)
        budget = modelhook.Budget(dollars=1)
        assert modelhook.generate(model, "Hi", budget=budget).cost == budget.spent_dollars == Decimal("0.001")


def test_the_lists_load_on_first_use_and_nothing_is_fetched():
    code = """
import sys, modelhook, modelhook_prices
assert "genai_prices" not in sys.modules
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
assert modelhook_prices.cost(modelhook.Usage(1, model="openai/gpt-5.4", server="api.openai.com"))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def openrouter_bills(folder):
    for name in "chat", "responses":
        for line in (folder / f"recordings/{name}.jsonl").read_text(encoding="utf-8").splitlines():
            recording = json.loads(line)
            if "openrouter.ai" not in (recording["request"] or {}).get("url", ""):
                continue
            body = recording["response"]["body"]
            texts = [each[5:] for each in body.splitlines() if each.startswith("data: {")] or [body]
            replies = [each.get("response", each) for each in map(json.loads, texts)]
            for counts in [each["usage"] for each in replies if (each.get("usage") or {}).get("cost")][-1:]:
                yield recording["request"]["body"], counts


def as_usage(model, counts):
    prompt = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
    answer = counts.get("completion_tokens_details") or counts.get("output_tokens_details") or {}
    details = {
        "web_searches": (counts.get("server_tool_use_details") or {}).get("web_search_requests"),
        "input_audio_tokens": prompt.get("audio_tokens"),
        "output_audio_tokens": answer.get("audio_tokens"),
        "output_image_tokens": answer.get("image_tokens"),
    }
    return Usage(
        counts.get("prompt_tokens") or counts.get("input_tokens") or 0,
        counts.get("completion_tokens") or counts.get("output_tokens") or 0,
        answer.get("reasoning_tokens") or 0,
        prompt.get("cached_tokens") or 0,
        prompt.get("cache_write_tokens") or 0,
        details=details,
        model=f"openai/{model}",
        server="openrouter.ai",
    )


def test_prices_agree_with_what_openrouter_charged(data_folder):
    agreed, unknown, differed = 0, 0, 0
    for request, counts in openrouter_bills(data_folder):
        ours = cost(usage := as_usage(request["model"], counts))
        if ours is not None and float(ours) == pytest.approx(counts["cost"], rel=0.001):
            agreed += 1
            continue
        unknown, differed = unknown + (ours is None), differed + (ours is not None)
        print(
            request["model"],
            ours,
            counts["cost"],
            usage,
            request.get("plugins"),
            str(request.get("tools"))[:80],
        )
    print(f"{agreed} agreed, {differed} differed, {unknown} unknown")
    assert agreed > 0.7 * (agreed + differed + unknown)
