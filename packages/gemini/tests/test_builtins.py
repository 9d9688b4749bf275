"""Built-in tools, alone and beside functions and schemas."""

import pickle
from datetime import UTC, datetime

import pytest
from gemini_standin import Raw, Turn, server_tool
from gemini_standin import call as calls
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import modelhook
from modelhook import ServerToolCall, ServerToolResult
from modelhook_gemini import (
    FileSearch,
    GoogleMaps,
    GoogleSearch,
    UrlContext,
    define_model,
    search_suggestions,
)
from modelhook_gemini._wire.citations import citations

MODEL, OLD = "gemini/gemini-4-hydrogen", "gemini/gemini-2.5-flash"
PAGE = {"web": {"uri": "https://a.example", "title": "A"}}
DAYS = {"since": datetime(2026, 1, 1, tzinfo=UTC), "until": datetime(2026, 1, 2, tzinfo=UTC)}


def note(text: str) -> str:
    """Keep a note."""
    return "kept"


def grounding(quote, start=0, chunks=(PAGE,), **segment):
    segment |= {"startIndex": start, "endIndex": start + len(quote.encode()), "text": quote}
    return {
        "groundingChunks": list(chunks),
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0]}],
    }


def steps(reply):
    return [
        (part.name, part.arguments if isinstance(part, ServerToolCall) else part.content)
        for part in reply.parts
        if isinstance(part, ServerToolCall | ServerToolResult)
    ]


def test_options_reach_the_wire(gemini):
    gemini.default = "Hi"
    tools = [
        GoogleSearch(images=True, **DAYS),
        GoogleMaps(0, 2.5, "en"),
        "code_execution",
        "gemini/url_context",
    ]
    modelhook.generate(MODEL, "Hi", tools=pickle.loads(pickle.dumps(tools)))
    modelhook.generate(MODEL, "Hi", tools=[FileSearch("abc", top_k=3, metadata_filter="year > 1")])
    first, second = gemini.requests
    assert first.tools == {
        "googleSearch": {
            "timeRangeFilter": {"startTime": "2026-01-01T00:00:00Z", "endTime": "2026-01-02T00:00:00Z"},
            "searchTypes": {"webSearch": {}, "imageSearch": {}},
        },
        **{"googleMaps": {}, "codeExecution": {}, "urlContext": {}},
    }
    assert first.body["toolConfig"] == {
        "retrievalConfig": {"latLng": {"latitude": 0, "longitude": 2.5}, "languageCode": "en"},
        "includeServerSideToolInvocations": True,
    }
    assert second.tools == {
        "fileSearch": {
            "fileSearchStoreNames": ["fileSearchStores/abc"],
            "topK": 3,
            "metadataFilter": "year > 1",
        }
    }


@pytest.mark.parametrize(
    "make",
    [
        lambda: GoogleSearch(since=DAYS["since"]),
        lambda: GoogleSearch(since=DAYS["until"], until=DAYS["since"]),
        lambda: GoogleMaps(1.0),
        lambda: GoogleMaps(91, 0),
        lambda: FileSearch([]),
        lambda: FileSearch("My handbook"),
        lambda: FileSearch("a", top_k=0),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(modelhook.ConfigError):
        make()


@pytest.mark.parametrize(
    ("model", "tools", "message"),
    [
        (MODEL, [FileSearch("a"), GoogleSearch()], "FileSearch beside"),
        (MODEL, [FileSearch("a"), UrlContext()], "FileSearch beside"),
        (MODEL, [GoogleSearch(exclude_domains=["a.example"])], "only on Vertex"),
        (MODEL, ["web_search", GoogleSearch(images=True)], "twice"),
        (OLD, ["web_search", note], "built-in tools beside functions"),
    ],
)
def test_pairs_that_google_refuses_are_refused_first(gemini, model, tools, message):
    with pytest.raises((modelhook.UnsupportedError, modelhook.ConfigError), match=message):
        modelhook.generate(model, "Hi", tools=tools)
    assert not gemini.requests


class Answer(BaseModel):
    city: str


def test_search_with_a_function_and_a_schema_keeps_everything(gemini, call):
    asked, shown = server_tool("GOOGLE_SEARCH_WEB", {"queries": ["q"]}, {"search_suggestions": "<b>q</b>"})
    metadata = grounding("Zürich", 10) | {"webSearchQueries": ["q"]}
    gemini.queue(
        [asked, calls("note", text="x"), shown], Turn('{"city": "Zürich"}', groundingMetadata=metadata)
    )
    reply = call(MODEL, "Where?", tools=["web_search", note], output=Answer)
    [citation] = reply.citations
    assert reply.output.city == reply.text[citation.start : citation.end] == "Zürich"
    assert search_suggestions(reply) == ["<b>q</b>"]
    returned = gemini.requests[1].body["contents"][1]["parts"]
    assert [min(part.keys() - {"thoughtSignature"}) for part in returned] == [
        "toolCall",
        "functionCall",
        "toolResponse",
    ]
    gemini.queue("Yes")
    saved = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    assert call(MODEL, "Sure?", messages=saved, tools=["web_search", note]).text == "Yes"


@pytest.mark.parametrize("model", [MODEL, OLD])
def test_a_step_shows_once_whether_it_came_as_parts_or_metadata(gemini, call, model):
    metadata = grounding("Yes") | {
        "webSearchQueries": ["q", ""],
        "searchEntryPoint": {"renderedContent": "<i>"},
    }
    gemini.queue(
        Turn(server_tool("GOOGLE_SEARCH_WEB", {"queries": ["q"]}), "Yes", groundingMetadata=metadata), "Ok"
    )
    reply = call(model, "Well?", tools=["web_search"])
    assert [name for name, _ in steps(reply)] == ["web_search"] * 2
    assert (steps(reply)[0][1], search_suggestions(reply)) == ({"queries": ["q"]}, ["<i>"])
    again = call(model, "And?", messages=reply.messages, tools=["web_search"])
    assert (b"toolCall" in gemini.requests[1].data, again.adjustments) == (model == MODEL, [])


@pytest.mark.parametrize("model", [MODEL, OLD])
def test_each_url_shows_with_its_status(gemini, call, model):
    statuses = {"https://a.example": "SUCCESS", "https://b.example": "PAYWALL", "https://c.example": "ERROR"}
    fetched = [(url, f"URL_RETRIEVAL_STATUS_{status}") for url, status in statuses.items()]
    result = {"urls_metadata": [{"retrieved_url": url, "url_retrieval_status": how} for url, how in fetched]}
    metadata = {"urlMetadata": [{"retrievedUrl": url, "urlRetrievalStatus": how} for url, how in fetched]}
    step = server_tool("URL_CONTEXT", {"urls": list(statuses)}, result)
    gemini.queue(Turn(step, "It says so", urlContextMetadata=metadata, groundingMetadata=grounding("It")))
    reply = call(model, "Read", tools=["url_context"])
    pages = [
        {"url": url, "status": how} for url, how in zip(statuses, ("ok", "paywall", "error"), strict=True)
    ]
    assert steps(reply) == [("url_context", {"urls": list(statuses)}), ("url_context", {"pages": pages})]
    assert reply.citations[0].kind == "url"


@pytest.mark.parametrize(
    ("wire", "outcome"), [("OK", "ok"), ("FAILED", "failed"), ("DEADLINE_EXCEEDED", "timeout")]
)
def test_code_shows_with_its_output_and_images(gemini, call, wire, outcome):
    code = {"executableCode": {"language": "PYTHON", "code": "plot()"}}
    result = {"codeExecutionResult": {"outcome": f"OUTCOME_{wire}", "output": "1\n"}}
    gemini.queue([code, result, {"inlineData": {"mimeType": "image/png", "data": "AAEC"}}, "Here"])
    reply = call(MODEL, "Plot", tools=["code_execution"])
    assert [step for _, step in steps(reply)] == [{"code": "plot()"}, {"outcome": outcome, "output": "1\n"}]
    assert (reply.parts[1].id, reply.parts[1].is_error) == (reply.parts[0].id, outcome != "ok")
    assert reply.media[0].data == b"\0\1\2"


def test_places_and_files_are_cited(gemini):
    place = {"maps": {"uri": "https://maps.example/1", "title": "Joe", "placeId": "places/1"}}
    file = {
        "title": "a.md",
        "text": "Quote",
        "pageNumber": 2,
        "customMetadata": [{"key": "y", "numericValue": 1}],
    }
    as_code = {"executableCode": {"code": 'print(file_search.query(query="leave"))\n', "language": "PYTHON"}}
    gemini.queue(
        Turn("Joe", groundingMetadata=grounding("Joe", chunks=[place]) | {"webSearchQueries": ["pizza"]})
    )
    gemini.queue(
        Turn(as_code, "Ten", groundingMetadata=grounding("Ten", chunks=[{"retrievedContext": file}]))
    )
    near = modelhook.generate(OLD, "Pizza?", tools=["maps"])
    assert steps(near) == [("maps", {"queries": ["pizza"]}), ("maps", {"places": [place["maps"]]})]
    assert near.citations == [
        modelhook.Citation("place", "Joe", "https://maps.example/1", 0, 3, id="places/1")
    ]
    found = modelhook.generate(OLD, "Leave?", tools=[FileSearch("a")])
    assert steps(found) == [("file_search", {"query": "leave"}), ("file_search", {})]
    assert found.citations == [modelhook.Citation("file", "a.md", None, 0, 3, "Quote", 2, metadata={"y": 1})]


def test_a_call_that_the_server_ran_is_never_run_here(gemini, call):
    def weather():
        raise AssertionError

    turn = [
        {"functionCall": {"name": "weather"}},
        {"functionResponse": {"name": "weather", "response": {"c": 9}}},
    ]
    gemini.queue([*turn, "Nine degrees"])
    reply = call(MODEL, "Weather?", tools=[weather])
    assert (reply.text, steps(reply)) == ("Nine degrees", [("weather", {}), ("weather", {"c": 9})])


def test_steps_that_a_model_refuses_as_history_are_left_out_with_a_note(gemini):
    gemini.queue(Turn(server_tool("MEDIA_PROCESSING"), server_tool("GOOGLE_MAPS"), "A cat"), "Yes", "Yes")
    first = modelhook.generate(MODEL, "What?", tools=["maps"])
    for model, kept in (MODEL, 3), (OLD, 1):
        reply = modelhook.generate(model, "Sure?", messages=first.messages)
        assert len(gemini.requests[-1].body["contents"][1]["parts"]) == kept
        assert [each.kind for each in reply.adjustments] == ["refused_history"]


def test_an_old_name_that_is_defined_to_combine_tools_gets_its_steps_back(gemini):
    registry = modelhook.Registry()
    define_model("gemini-2.9-pro", modelhook.Capabilities(server_with_custom_tools=True), registry=registry)
    gemini.queue(Turn(server_tool("GOOGLE_MAPS"), "A cafe"))
    first = modelhook.generate(MODEL, "What?", tools=["maps"])
    gemini.intercept("2.9", Raw({"candidates": [{"content": {"parts": [{"text": "Yes"}]}}]}))
    modelhook.generate("gemini/gemini-2.9-pro", "Sure?", messages=first.messages, registry=registry)
    assert b"toolResponse" in gemini.requests[1].data


def test_arguments_that_arrive_in_pieces_are_joined(gemini):
    def chunk(**call):
        return {"candidates": [{"content": {"parts": [{"functionCall": call}]}}]}

    values = [
        ("$.a[0].b", "stringValue", "x"),
        ("$.a[0].b", "stringValue", "y"),
        ("$['c d']", "boolValue", False),
    ]
    pieces = [chunk(partialArgs=[{"jsonPath": path, key: v}], willContinue=True) for path, key, v in values]
    start, end = chunk(name="f", willContinue=True), {"candidates": [{"finishReason": "STOP"}]}
    gemini.queue(Raw.sse([start, *pieces, chunk(), end]), Raw.sse([start, *pieces, end]))
    options = {"tools": [modelhook.Tool("f")], "middleware": [modelhook.Retry(attempts=1)]}
    assert modelhook.generate(MODEL, "Go", **options).tool_calls[0].arguments == {
        "a": [{"b": "xy"}],
        "c d": False,
    }
    with pytest.raises(modelhook.IncompleteReplyError):
        modelhook.generate(MODEL, "Go", **options)


def spans(metadata, *texts):
    return [(each.start, each.end) for each in citations(metadata, texts)]


def test_a_span_without_its_part_index_is_found_after_a_preamble():
    assert spans(grounding("Paris."), "Let me look. ", "", "Paris. Yes") == [(13, 19)]


def test_a_part_index_picks_between_equal_quotes():
    assert spans(grounding("Yes.", partIndex=2), "Yes. ", "", "Yes.") == [(5, 9)]


def test_a_source_stays_when_its_span_is_lost():
    assert spans(grounding("Elsewhere"), "Some other text") == [(None, None)]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.text(min_size=1), st.text(), st.integers(-3, 3))
def test_spans_index_the_text_in_any_script(before, quote, after, error):
    text = before + quote + after
    [(start, end)] = spans(grounding(quote, len(before.encode()) + error), text)
    assert text[start:end] == quote
    assert error or start == len(before)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.integers(-2, 30), st.integers(-2, 30))
def test_offsets_without_a_quote_never_raise(text, start, end):
    [found] = citations(
        {}, [text], recited=[{"uri": "https://a.example", "startIndex": start, "endIndex": end}]
    )
    assert found.start is None or 0 <= found.start < found.end <= len(text)
