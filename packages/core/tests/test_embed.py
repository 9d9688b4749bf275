"""Embedding and reranking."""

import asyncio
import pickle
import random

import pytest

import modelhook
from modelhook import Capabilities, Embedder, Media, Reranker, Results, Usage

PICTURE = Media("image/png", b"picture")
AT_ONCE = modelhook.Retry(delay=0)


def embedding(seen, media=False, **limits):
    async def sizes(request):
        seen.append(list(request.inputs))
        vectors = [[len(each if isinstance(each, str) else each.data)] for each in request.inputs]
        return Results(vectors, Usage(len(vectors)))

    return modelhook.Registry().define_model(
        "acme",
        "v1",
        capabilities=Capabilities(embed=True, embed_media=media),
        embedder=Embedder(sizes, **limits),
        server=lambda _: "https://api.acme.example/v1",
    )


def reranking(function, **limits):
    can = Capabilities(rerank=True)
    return modelhook.Registry().define_model(
        "acme", "v1", capabilities=can, reranker=Reranker(function, **limits)
    )


async def lengths(request):
    return Results(map(len, request.documents), Usage(len(request.documents)))


def test_vectors_are_a_list_that_knows_its_usage():
    vectors = modelhook.embed(embedding([], batch_size=2), ["a", "bb", "ccc"])
    for each in vectors, pickle.loads(pickle.dumps(vectors)):
        assert each == [[1], [2], [3]]
        assert (len(each.spent), each.usage) == (2, Usage(3))
    assert (vectors.usage.model, vectors.usage.server) == ("acme/v1", "api.acme.example")


@pytest.mark.parametrize("seed", range(10))
def test_batches_keep_every_text_in_order_and_within_both_limits(seed):
    chance, seen = random.Random(seed), []
    texts = ["é" * chance.randint(1, 12) for _ in range(chance.randint(0, 40))]
    vectors = modelhook.embed(embedding(seen, batch_size=3, batch_bytes=20), texts)
    assert vectors == [[len(each)] for each in texts]
    assert all(len(each) == 1 or (len(each) <= 3 and len("".join(each).encode()) <= 20) for each in seen)


def test_media_is_embedded_only_where_it_is_declared(tmp_path):
    (note := tmp_path / "note.txt").write_text("A note.")
    modelhook.embed(embedding(seen := [], media=["image/*"]), ["a", PICTURE, note])
    assert seen == [["a", PICTURE, "A note."]]
    with pytest.raises(modelhook.UnsupportedError, match="does not embed image/png"):
        modelhook.embed(embedding(seen := [], batch_size=1), ["a", PICTURE])
    assert seen == []


async def test_documents_come_best_first_across_batches():
    model, documents = reranking(lengths, batch_size=2), ["bb", "a", "dddd", "cc", "e"]
    ranked = await modelhook.arerank(model, "long", iter(documents))
    assert [(each.index, each.score) for each in ranked] == [(2, 4), (0, 2), (3, 2), (1, 1), (4, 1)]
    assert (ranked[0].document, ranked.usage) == ("dddd", Usage(5))
    assert await modelhook.arerank(model, "long", documents, top_n=2) == ranked[:2]
    assert await modelhook.arerank(model, "long", []) == []


def test_only_the_batch_that_failed_is_sent_again():
    seen = []

    async def flaky(request):
        seen.extend(request.documents)
        return Results([float("nan") if len(seen) == 2 else 1], Usage(1))

    ranked = modelhook.rerank(reranking(flaky, batch_size=1), "q", ["a", "b"], retry=AT_ONCE)
    assert (seen, len(ranked), ranked.usage) == (["a", "b", "b"], 2, Usage(3))


def test_an_error_says_what_was_spent_before_it():
    async def slow(request):
        await asyncio.sleep(0 if request.documents == ["a"] else 60)
        return await lengths(request)

    with pytest.raises(modelhook.DeadlineError) as raised:
        modelhook.rerank(reranking(slow, batch_size=1), "q", ["a", "b"], timeout=1)
    assert raised.value.usage == Usage(1)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ([1], modelhook.MalformedReplyError),
        (None, modelhook.PluginError),
        (["a", "b"], modelhook.PluginError),
    ],
)
def test_wrong_scores_are_refused(answer, error):
    async def wrong(request):
        return answer

    with pytest.raises(error, match="acme/v1"):
        modelhook.rerank(reranking(wrong), "q", ["a", "b"], retry=AT_ONCE)


@pytest.mark.parametrize(
    ("query", "documents", "options", "cause"),
    [
        ("", ["a"], {}, "query"),
        ("q", "abc", {}, "a list"),
        ("q", ["a", {"text": "b"}], {}, "index 1"),
        ("q", ["a"], {"top_n": 0}, "top_n"),
        ("q", ["a"], {"topn": 1}, "Did you mean 'top_n'"),
        ("q", ["a"], {"config": {"x": 1}}, "Unknown option 'x'"),
    ],
)
def test_bad_input_names_its_cause(query, documents, options, cause):
    with pytest.raises(modelhook.ModelhookError, match=cause):
        modelhook.rerank(reranking(lengths), query, documents, **options)


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(modelhook.UnsupportedError, match="does not rerank"):
        modelhook.rerank(embedding([]), "q", ["a"])
    with pytest.raises(modelhook.UnsupportedError, match="does not embed"):
        modelhook.embed(reranking(lengths), ["a"])


def test_observers_and_budgets_cover_the_job():
    steps = []

    class Noting(modelhook.Observer):
        def ended(self, step):
            steps.append((type(step).__name__, getattr(step, "name", None), step.usage.input_tokens))

    model = embedding(seen := [], batch_size=2)
    model.registry.use(Noting())
    with pytest.raises(modelhook.BudgetError):
        modelhook.embed(model, ["a"] * 9, name="index", budget=modelhook.Budget(requests=2))
    assert (len(seen), steps) == (2, [("Attempt", None, 2), ("Attempt", None, 2), ("Call", "index", 4)])


def test_usage_that_is_not_reported_is_estimated():
    async def plain(request):
        return [1]

    usage = modelhook.rerank(reranking(plain), "q", ["word " * 100]).usage
    assert (usage.estimated, usage.input_tokens > 50) == (True, True)
