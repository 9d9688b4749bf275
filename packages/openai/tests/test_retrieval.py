"""Embeddings and reranking."""

import pytest

import modelhook


def vectors(body):
    data = [{"index": index, "embedding": [float(len(text))]} for index, text in enumerate(body["input"])]
    return {"data": data[::-1], "usage": {"prompt_tokens": len(data), "total_tokens": len(data)}}


def test_a_batch_that_a_server_finds_too_large_is_split(canned):
    refusal = 400, {"error": {"message": "batch size is invalid, it should not be larger than 10."}}
    made = canned(lambda body: refusal if len(body["input"]) > 10 else vectors(body))
    found = modelhook.embed(made.model, ["x" * size for size in range(1, 46)])
    assert found == [[float(size)] for size in range(1, 46)]
    assert found.usage.input_tokens == 45


def test_a_request_stays_within_openais_limit_of_tokens(canned):
    made = canned(vectors)
    assert len(modelhook.embed(made.model, ["語" * 5000] * 50)) == 50
    assert max(len("".join(body["input"]).encode()) for body in made.bodies) <= 300_000


def test_any_other_refusal_is_not_sent_again(canned):
    made = canned((400, {"error": {"message": "This model's maximum context length is 8192 tokens."}}))
    with pytest.raises(modelhook.ContextLengthError):
        modelhook.embed(made.model, ["a", "b"])
    assert len(made.requests) == 1


@pytest.mark.parametrize("key", ["results", "data"])
def test_documents_are_ranked_by_the_servers_scores(canned, key):
    scores = [{"index": 1, "relevance_score": 0.9}, {"index": 0, "relevance_score": -2}]
    made = canned({key: scores, "usage": {"total_tokens": 7}}, url="https://example.test/v1", name="bge")
    ranked = modelhook.rerank(made.model, "cats", ["dog", "cat"])
    assert [(each.document, each.score) for each in ranked] == [("cat", 0.9), ("dog", -2)]
    assert (ranked.usage.input_tokens, ranked.usage.output_tokens) == (7, 0)
    assert made.requests[0].url.path == "/v1/rerank"
    assert made.bodies == [{"model": "bge", "query": "cats", "documents": ["dog", "cat"], "top_n": 2}]
