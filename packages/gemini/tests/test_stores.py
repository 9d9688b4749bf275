"""Stores, files, embeddings, token counts and the commands."""

import math
import os
import pickle

import click
import httpx2
import pytest
from click.testing import CliRunner
from gemini_standin import Indexing, Raw, embedding
from gemini_standin import call as calls

import modelhook
import modelhook_gemini
from modelhook import Media
from modelhook_gemini import AsyncStores, Config, Stores, UploadError

MODEL = "gemini/gemini-4-hydrogen"
stores = Stores()


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "handbook"
    files = {"leave.md": "Ten days", "sub/größe 表.txt": "Large", "README": "Read me", "empty.txt": ""}
    for name, text in (files | {".env": "KEY=1", ".git/config": "x", "song.mp3": "ID3 la"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def registry_with(gemini, **settings):
    registry = modelhook.Registry()
    modelhook_gemini.init(Config(gemini.key, base_url=gemini.url, **settings), registry=registry)
    return registry


def test_the_life_of_a_store(gemini, folder):
    gemini.page_size, gemini.indexing = 2, Indexing(polls=2, omit_done=True)
    store, *others = [stores.create("Handbook") for _ in range(3)]
    assert stores.list() == [store, *others]
    seen = []
    upload = stores.upload(
        store,
        folder,
        metadata=lambda path: {"suffix": path.suffix or "none", "year": 2026, "tags": ["a"]},
        chunk_tokens=200,
        progress=lambda now: seen.append((len(now.uploaded), len(now.documents), now.total)),
    )
    assert [each.display_name for each in upload.documents] == ["README", "leave.md", "sub/größe 表.txt"]
    assert upload.skipped.keys() == {".env", ".git", "empty.txt", "song.mp3"}
    assert (seen[0], seen[-1], len(seen)) == ((0, 0, 3), (3, 3, 3), 7)
    leave = upload.documents[1]
    assert (leave.state, leave.mime_type, gemini.storage.data[leave.name]) == (
        "active",
        "text/markdown",
        b"Ten days",
    )
    assert leave.metadata == {"suffix": ".md", "year": 2026, "tags": ["a"]}
    assert set(stores.documents(store)) == set(pickle.loads(pickle.dumps(upload)).documents)

    stores.delete_document(leave)
    assert stores.upload(store, folder / "leave.md").uploaded == ["leave.md"]
    assert stores.get(store.name).active_documents == 3
    with pytest.raises(modelhook.ProviderError, match="set force"):
        stores.delete(store)
    stores.delete(store, force=True)
    with pytest.raises(modelhook.NotFoundError):
        stores.upload(store, folder)


def test_a_second_upload_adds_no_copies_and_replaces_only_when_asked(gemini, folder):
    def held():
        return sorted(gemini.storage.data[each.name] for each in stores.documents(store))

    store, tags = stores.create(), {"year": 2026, "tags": ("a",), "by": "Ada"}
    stores.upload(store, folder, metadata=tags)
    assert stores.upload(store, folder, metadata=tags).uploaded == []
    with pytest.raises(modelhook.InputError, match="another version of 3"):
        stores.upload(store, folder)
    (folder / "leave.md").write_text("Two days")
    with pytest.raises(modelhook.InputError, match=r"another version of 1 .* 'leave\.md'"):
        stores.upload(store, folder, metadata=tags)
    gemini.indexing = Indexing(error="Unreadable")
    with pytest.raises(UploadError):
        stores.upload(store, folder, metadata=tags, if_changed="replace")
    assert b"Ten days" in held()
    gemini.indexing = Indexing()
    assert stores.upload(store, folder, metadata=tags, if_changed="replace").uploaded == ["leave.md"]
    assert held() == [b"Large", b"Read me", b"Two days"]
    stores.upload(store, folder / "README", if_changed="add")
    assert held().count(b"Read me") == 2
    with pytest.raises(modelhook.InputError, match="another version"):
        stores.upload(store, folder / "README", chunk_tokens=100)


def test_a_second_upload_waits_for_what_the_first_left_pending(gemini, folder):
    gemini.indexing, store = Indexing(polls=math.inf), stores.create()
    stores.upload(store, folder, wait=False)
    with pytest.raises(modelhook.DeadlineError, match="still indexing 3"):
        stores.upload(store, folder, timeout=0.05)
    assert len(stores.documents(store)) == 3


def test_an_upload_ends_with_its_operation_if_documents_cannot_be_read(gemini, folder):
    store = stores.create()
    gemini.intercept("/documents", Raw.error(404), Raw.error(404))
    assert [each.state for each in stores.upload(store, folder / "README").documents] == ["active"]


async def test_stores_from_async_code(gemini, folder):
    account = AsyncStores()
    store = await account.create()
    assert (await account.upload(store, folder / "leave.md", wait=False)).uploaded == ["leave.md"]
    assert (await account.wait(store)).active_documents == 1


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege on Windows.")
def test_a_link_out_of_the_folder_is_not_followed(gemini, folder):
    (folder.parent / "secret.txt").write_text("secret")
    (folder / "link.txt").symlink_to(folder.parent / "secret.txt")
    (folder / "loop.txt").symlink_to(folder / "loop.txt")
    assert {"link.txt", "loop.txt"} <= stores.upload(stores.create(), folder).skipped.keys()
    assert b"secret" not in gemini.storage.data.values()


def test_indexing_has_a_deadline(gemini, folder):
    gemini.indexing = Indexing(polls=math.inf)
    store = stores.create()
    with pytest.raises(modelhook.DeadlineError, match="still indexing 3"):
        stores.upload(store, folder, timeout=0.05)
    with pytest.raises(modelhook.DeadlineError, match="still indexing 3"):
        stores.wait(store, timeout=0.05)


def test_a_file_that_fails_does_not_stop_the_others(gemini, folder):
    gemini.indexing = lambda document: Indexing(
        error="Unreadable" if document["displayName"] == "README" else None
    )
    with pytest.raises(UploadError, match=r"1 of 3 files failed.*README.*Unreadable") as caught:
        stores.upload(stores.create(), folder)
    assert len(pickle.loads(pickle.dumps(caught.value)).upload.documents) == 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nothing", {}, "does not exist"),
        ("empty.txt", {}, "is empty"),
        ("song.mp3", {}, "no audio or video"),
        ("leave.md", {"metadata": {"when": None}}, "text, a number or a list"),
        ("leave.md", {"metadata": dict.fromkeys("abcdefghijklmnopqrstu", 1)}, "at most 20"),
        ("leave.md", {"timeout": 0}, "above 0"),
        ("leave.md", {"if_changed": "replace", "wait": False}, "has to wait"),
    ],
)
def test_a_bad_upload_is_refused_before_anything_is_sent(gemini, folder, name, options, message):
    with pytest.raises((modelhook.InputError, modelhook.ConfigError), match=message):
        stores.upload("abc", folder / name, **options)
    assert not gemini.requests


def test_names_cannot_reach_another_resource(gemini):
    with pytest.raises(modelhook.ConfigError):
        stores.delete("abc/../../files/x")
    with pytest.raises(modelhook.ConfigError):
        stores.delete_document("fileSearchStores/abc")
    with pytest.raises(modelhook.UnsupportedError, match="Vertex"):
        Stores(registry_with(gemini, vertex=True)).list()
    assert not gemini.requests


def test_sdk_errors_are_ours_and_hold_no_key(gemini, monkeypatch):
    gemini.intercept("fileSearchStores", Raw.error(429, retry_delay="0s"), Raw.error(500))
    with pytest.raises(modelhook.ProviderError, match="500"):
        stores.create()  # the store may exist by now, so it is not made again
    gemini.intercept(
        "fileSearchStores", Raw("<html>"), Raw(status=307, headers={"Location": f"{gemini.url}/moved"})
    )
    with pytest.raises(modelhook.MalformedReplyError):
        stores.create()
    with pytest.raises(modelhook.ProviderError, match="redirects") as caught:
        stores.create()
    assert caught.value.status == 307
    assert len(gemini.requests) == 4
    monkeypatch.setenv("GEMINI_API_KEY", "wrong-key-123")
    with pytest.raises(modelhook.AuthError, match="GEMINI_API_KEY") as caught:
        stores.list()
    assert b"wrong-key" not in pickle.dumps(caught.value)


@pytest.mark.parametrize("kind", ["Client", "AsyncClient"])
async def test_the_users_own_client_is_used_and_left_open(gemini, folder, kind):
    client = getattr(httpx2, kind)(headers={"x-mine": "1"}, trust_env=False)
    registry = registry_with(gemini, http_client=client)
    account = AsyncStores(registry)
    await account.upload(await account.create(), folder)
    gemini.queue("A clip")
    await modelhook.agenerate(MODEL, ["What?", Media("video/mp4", b"frames")], registry=registry)
    assert all("x-mine" in request.headers for request in gemini.requests)
    assert not client.is_closed
    await client.aclose() if kind == "AsyncClient" else client.close()


def test_an_upload_that_is_answered_oddly_is_malformed(gemini, folder):
    gemini.intercept("upload", Raw({}))
    with pytest.raises(modelhook.MalformedReplyError):
        stores.upload(stores.create(), folder / "leave.md")


def test_an_uploaded_file_is_used_by_reference(gemini, folder):
    gemini.indexing = Indexing(polls=1)
    media = modelhook_gemini.upload_file(folder / "sub/größe 表.txt")
    gemini.queue("Large")
    modelhook.generate(MODEL, ["Read", media])
    sent = gemini.requests[-1].body["contents"][0]["parts"][1]
    assert sent == {"fileData": {"fileUri": media.url, "mimeType": "text/plain"}}
    modelhook_gemini.delete_file(media)
    assert not gemini.storage.files


@pytest.mark.parametrize(
    ("indexing", "kind"),
    [
        (Indexing(error="Corrupt"), modelhook.ProviderError),
        (Indexing(polls=math.inf), modelhook.DeadlineError),
    ],
)
def test_a_file_that_is_not_processed_raises(gemini, indexing, kind):
    gemini.indexing = indexing
    with pytest.raises(kind):
        modelhook_gemini.upload_file(Media("video/mp4", b"frames"), timeout=0.05)


def test_media_too_large_to_inline_is_uploaded_once(gemini):
    def look() -> str:
        return "ok"

    options = {"registry": registry_with(gemini, inline_limit=10), "tools": [look]}
    prompt = ["Compare", Media("video/mp4", b"12345678"), Media("video/mp4", b"abcdefgh")]
    gemini.queue(calls("look"), "Alike", "Yes", "Yes")
    reply = modelhook.generate(MODEL, prompt, **options)
    saved = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    modelhook.generate(MODEL, "Sure?", messages=saved, **options)
    assert list(gemini.storage.data.values()) == [b"abcdefgh"]
    assert [each.kind for each in reply.adjustments] == ["uploaded_media"]
    gemini.storage.files.clear()
    with pytest.raises(modelhook.NotFoundError):
        modelhook.generate(MODEL, prompt, **options)
    assert modelhook.generate(MODEL, prompt, **options).text == "Yes"


def test_any_number_of_texts_is_embedded_in_order(gemini):
    texts = [f"text {n}" for n in range(250)]
    vectors = modelhook.embed("gemini/gemini-embedding-2", texts, config={"dimensions": 8})
    assert (vectors, len(gemini.requests)) == ([embedding(text, 8) for text in texts], 3)


@pytest.mark.parametrize(
    ("name", "config", "text", "task"),
    [
        ("001", {"task_type": "RETRIEVAL_QUERY"}, "hi", "RETRIEVAL_QUERY"),
        ("2", {"task_type": "retrieval_query"}, "task: search result | query: hi", None),
        ("2", {"task_type": "retrieval_document", "title": "T"}, "title: T | text: hi", None),
    ],
)
def test_the_task_goes_where_the_model_takes_it(gemini, name, config, text, task):
    modelhook.embed(f"gemini/gemini-embedding-{name}", ["hi"], config=config)
    [sent] = gemini.requests[0].body["requests"]
    assert (sent["content"]["parts"], sent.get("taskType")) == ([{"text": text}], task)


def test_a_text_past_the_input_limit_is_not_cut_unasked(gemini):
    model, fits, too_long = "gemini/gemini-embedding-001", "word " * 2048, "word " * 2049
    assert len(modelhook.embed(model, [fits], config={"dimensions": 4})) == 1
    with pytest.raises(modelhook.ContextLengthError, match="2049 tokens"):
        modelhook.embed(model, ["short", too_long])
    assert modelhook.embed(model, [too_long], config={"truncate": True, "dimensions": 4}) == [
        embedding(too_long, 4)
    ]


def test_a_server_that_counts_no_tokens_still_embeds(gemini):
    gemini.intercept("countTokens", Raw.error(404))
    assert modelhook.embed("gemini/gemini-embedding-001", ["word " * 500], config={"dimensions": 4})


@pytest.mark.parametrize("name", ["text-embedding-005", "gemini-embedding-2"])
def test_vertex_embeds(gemini, name):
    reply = {"predictions": [{"embeddings": {"values": [n]}} for n in (1, 2)]}
    gemini.intercept(name, Raw(reply | {"embeddings": [{"values": [n]} for n in (1, 2)]}))
    assert modelhook.embed(f"gemini/{name}", ["a", "b"], registry=registry_with(gemini, vertex=True)) == [
        [1],
        [2],
    ]


def test_token_counts_include_the_system_message_and_tools(gemini):
    def lookup(order: str):
        """Find an order."""

    counts = [
        modelhook_gemini.count_tokens(MODEL, "Hi there", **options)
        for options in ({}, {"system": "Be brief."}, {"system": "Be brief.", "tools": [lookup, "web_search"]})
    ]
    assert counts[0] < counts[1] <= counts[2]
    assert len(gemini.requests[2].body["generateContentRequest"]["tools"]) == 2


async def test_models_are_listed_from_every_page(gemini):
    assert [each.name for each in await modelhook.Registry().list_models("gemini")] == gemini.models


def run(*arguments):
    group = click.Group()
    modelhook.Registry().call_hook("gemini", "register_commands", group=group)
    return CliRunner().invoke(group, ["stores", *map(str, arguments)], catch_exceptions=False, color=True)


def test_commands(gemini, folder):
    name = run("create", "Hand\x1b[2Jbook\t[bold]").stdout.strip()
    uploaded = run("upload", name, folder, "-m", "year=2026", "-m", "code=007")
    assert "Skipped .env" in uploaded.stderr
    assert stores.documents(name)[0].metadata == {"year": 2026, "code": "007"}
    assert run("wait", name).exit_code == 0
    assert run("list").stdout == f"{name}\tHand\\x1b[2Jbook\\t[bold]\t3\t0\t0\t20\n"
    run("delete-document", uploaded.stdout.split()[0])
    assert len(run("documents", name).stdout.splitlines()) == 2
    run("delete", name, "--force")
    assert run("list").stdout == ""


def test_a_piece_of_an_upload_is_sent_again_without_a_fresh_start(gemini, monkeypatch):
    monkeypatch.setattr("google.genai._api_client.INITIAL_RETRY_DELAY", 0)
    receive, busy = gemini.storage.receive_piece, [Raw.error(503)]
    monkeypatch.setattr(gemini.storage, "receive_piece", lambda each: busy.pop() if busy else receive(each))
    assert modelhook_gemini.upload_file(Media("video/mp4", b"frames")).url
    assert ["upload_id" in each.query for each in gemini.requests[:3]] == [False, True, True]
