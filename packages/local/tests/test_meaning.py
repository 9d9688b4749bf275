import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelhook
from modelhook import Results, Usage
from modelhook_local import FileSearch

HANDBOOK = {
    "returns.md": "A refund is paid within 30 days.",
    "shipping.md": "Parcels get to you from Leeds every Tuesday.",
    "office.md": "The office opens at nine. Its door code is ZX-4417.",
    "pets.md": "Dogs are welcome on Fridays.",
}
TOPICS = [("refund", "reimbursement"), ("parcel", "courier"), ("dog", "puppy"), ("office",)]


class Topics:
    """An embedder with a dimension for each topic, which notes what it is sent."""

    def __init__(self, name="topics", registry=None):
        self.sent, self.longest, self.fail_after, self.extra = [], 10_000, None, [0.1]
        self.model = modelhook.define_model(
            "test",
            name,
            embedder=modelhook.Embedder(self.embed),
            capabilities=modelhook.Capabilities(embed=True),
            registry=registry or modelhook.Registry(),
        )

    async def embed(self, request):
        if max(map(len, request.texts)) > self.longest:
            raise modelhook.ContextLengthError("Too long.")
        if self.fail_after is not None and len(self.sent) >= self.fail_after:
            raise modelhook.AuthError("No credit.")
        self.sent += request.texts
        rows = [[sum(map(text.lower().count, words)) for words in TOPICS] for text in request.texts]
        return Results([row + self.extra for row in rows], Usage(len(rows)))


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "handbook").mkdir()
    for name, text in HANDBOOK.items():
        (folder / name).write_text(text)
    return folder


def best(search, query):
    return search.search(query)[0].title


def test_a_real_model_finds_other_words_for_the_same_thing(real_ollama, folder):
    (folder / "long.md").write_text("退货政策允许三十天内退款" * 50)  # more tokens than the model's window
    assert FileSearch(folder).search("reimbursement") == []
    search = FileSearch(folder, embedder="ollama/all-minilm")
    assert best(search, "reimbursement") == best(search, "How do I get a reimbursement?") == "returns.md"
    assert best(search, "Can I bring my puppy?") == "pets.md"
    assert best(search, "ZX-4417") == "office.md"


def test_meaning_outranks_a_chance_word_and_a_code_outranks_meaning(folder):
    search = FileSearch(folder, embedder=Topics().model)
    assert best(search, "How do I get a reimbursement?") == "returns.md"
    assert best(search, "ZX-4417") == "office.md"


def test_each_passage_is_embedded_once(folder, tmp_path):
    topics = Topics()
    first, second = (FileSearch(folder, embedder=topics.model, index=tmp_path / "i.db") for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(FileSearch.refresh, [first, second] * 2))
    assert sorted(topics.sent) == sorted(HANDBOOK.values())
    topics.sent.clear()
    (folder / "returns.md").rename(folder / "money.md")
    (folder / "pets.md").write_text("No dogs.")
    assert best(first, "reimbursement") == "money.md"
    assert second.search("puppy")[0].excerpt == "No dogs."
    assert topics.sent == ["reimbursement", "No dogs.", "puppy"]


def test_another_model_or_folder_does_not_cost_the_first_its_vectors(folder, tmp_path):
    one, two = Topics("one"), Topics("two")
    (other := tmp_path / "other.txt").write_text("A parcel.")
    for path, topics in (folder, one), (folder, two), (other, one), (folder, one):
        FileSearch(path, embedder=topics.model, index=tmp_path / "i.db").refresh()
    assert (len(one.sent), len(two.sent)) == (5, 4)


def test_a_failure_keeps_what_was_embedded_before_it(folder):
    for number in range(200):
        (folder / f"{number}.txt").write_text(f"Note {number}")
    topics = Topics()
    search, topics.fail_after = FileSearch(folder, embedder=topics.model), 128
    with pytest.raises(modelhook.AuthError):
        search.refresh()
    topics.fail_after = None
    assert best(search, "reimbursement") == "returns.md"
    assert len(topics.sent) == len(set(topics.sent)) == 205


def test_a_passage_too_long_for_the_model_counts_to_its_end(folder):
    (folder / "shipping.md").write_text("Word " * 200 + "parcel")
    topics = Topics()
    topics.longest = 300
    assert best(FileSearch(folder, embedder=topics.model), "courier") == "shipping.md"


def test_a_model_that_changed_under_its_name_is_refused(folder):
    topics = Topics()
    search = FileSearch(folder, embedder=topics.model)
    search.refresh()
    topics.extra = [0.1, 0.1]
    with pytest.raises(modelhook.ConfigError, match="6 dimensions"):
        search.search("refund")


def test_a_search_uses_the_registry_of_its_call_and_counts_toward_it(folder, use, call):
    Topics(registry=(registry := modelhook.Registry()))
    search = FileSearch(folder, embedder="test/topics", max_results=1)
    _, reply = use(search, "file_search", {"query": "reimbursement"}, call=call, registry=registry)
    assert [each.title for each in reply.citations] == ["returns.md"]
    assert sum(each.input_tokens for each in reply.spent if each.model == "test/topics") == 5


@pytest.mark.parametrize("embedder", [None, "mock/echo"])
async def test_a_reranker_chooses_among_more_passages_than_are_returned(folder, embedder):
    async def dogs_first(request):
        return [float("Dogs" in each) for each in request.documents]

    reranker = modelhook.Registry().define_model(
        "test",
        "dogs",
        reranker=modelhook.Reranker(dogs_first),
        capabilities=modelhook.Capabilities(rerank=True),
    )
    search = FileSearch(folder, embedder=embedder, reranker=reranker, max_results=1)
    assert [each.title for each in await search.asearch("refund paid in days, Fridays")] == ["pets.md"]
    assert await search.asearch(" ") == []


def test_it_pickles_and_takes_an_empty_folder(tmp_path):
    search = FileSearch(tmp_path, embedder="mock/echo", embed_config={"dimensions": 4})
    assert search.search("otter") == []
    (tmp_path / "a.txt").write_text("otter")
    assert best(search, "mink") == best(pickle.loads(pickle.dumps(search)), "mink") == "a.txt"


@pytest.mark.parametrize("options", [{"embedder": len}, {"reranker": True}, {"embed_config": {}}])
def test_a_wrong_option_is_named(tmp_path, options):
    with pytest.raises(modelhook.ConfigError, match=min(options)):
        FileSearch(tmp_path, **options)
