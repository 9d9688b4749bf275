"""Threads, loops, forks, cancellation and Ctrl-C, for each provider."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import ollama_server
import pytest
from faulty import half_then, say, stall, status
from wires import CALL

import modelhook

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork or signals")


one_provider = pytest.mark.parametrize("server", ["ollama"], indirect=True)


def waiting_to_retry(handler):
    status(429, headers={"retry-after": "60"})(handler)
    handler.server.stalling.set()
    handler.server.hung_up.set()


STAGES = {"before the reply": stall, "in mid-reply": half_then(stall), "waiting to retry": waiting_to_retry}


def run_program(code, server):
    """Runs in a fresh process, where anything left open shows on standard error."""
    program = f"import asyncio, os, sys, modelhook\nMODEL = {server.model!r}\n{textwrap.dedent(code)}"
    flags = ["-W", "error::ResourceWarning"]
    return subprocess.run(
        [sys.executable, *flags, "-c", program], capture_output=True, text=True, timeout=120
    )


def test_32_threads_each_get_their_own_replies(server):
    prompts = [f"Prompt {number}" for number in range(320)]
    with ThreadPoolExecutor(32) as pool:
        assert (
            list(pool.map(lambda prompt: modelhook.generate(server.model, prompt).text, prompts)) == prompts
        )


@one_provider
def test_descriptors_fall_back_after_a_burst(server):
    together = threading.Barrier(60, timeout=60)
    server.default = lambda handler: (together.wait(), say("Yes")(handler))
    code = """
        import concurrent.futures, time, psutil, modelhook._base.sync
        modelhook._base.sync._IDLE_SECONDS = 0.1
        count = getattr(psutil.Process(), "num_fds", lambda: 0)
        before = count()
        assert all(each.reply for each in modelhook.batch(MODEL, ["go"] * 60, concurrency=60))
        assert count() <= before + 3
        with concurrent.futures.ThreadPoolExecutor(60) as pool:
            list(pool.map(lambda _: modelhook.generate(MODEL, "go"), range(60)))
        while count() > before + 6:
            time.sleep(0.05)
    """
    done = run_program(code, server)
    assert (done.returncode, done.stderr) == (0, "")


@one_provider
@pytest.mark.parametrize("first", ["", "import modelhook"], ids=["patched first", "imported first"])
def test_greenlets_call_at_once_under_gevent(server, first):
    together = threading.Barrier(20, timeout=60)
    server.actions += [lambda handler: (together.wait(), say(CALL)(handler))] * 20
    server.default = say("Done")
    code = f"""
        {first}
        from gevent import monkey; monkey.patch_all(ssl=not {first!r})
        import asyncio, time, gevent.pool, modelhook

        def plain():
            assert asyncio._get_running_loop() is None  # or Django would refuse to query
            time.sleep(0.01)

        async def blocking():
            task = asyncio.current_task()
            time.sleep(0.01)
            assert asyncio.current_task() is task

        def ask(number):
            tools = [modelhook.Tool("work", function=plain if number % 2 else blocking)]
            return "".join(each.text for each in modelhook.stream({server.model!r}, "go", tools=tools))

        print(*set(gevent.pool.Pool().map(ask, range(20))))
        print(*[each.reply.text for each in modelhook.batch({server.model!r}, ["a", "b"])])
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Done\nDone Done\n", "")


def test_a_stream_can_be_read_from_several_threads(server):
    chunks, texts = iter(modelhook.stream(server.model, "Hello there")), []
    for _ in range(5):
        with ThreadPoolExecutor(1) as pool:
            texts.append(getattr(pool.submit(next, chunks, None).result(), "text", ""))
    assert "".join(texts) == "Hello there"


def test_every_way_of_running_leaves_nothing_open(server):
    code = """
        async def inside_a_loop():
            return modelhook.generate(MODEL, "sync").text + (await modelhook.agenerate(MODEL, "async")).text

        async def left_early():
            async with modelhook.astream(MODEL, "left early") as stream:
                async for chunk in stream:
                    break

        for _ in range(3):
            print(asyncio.run(inside_a_loop()))
            asyncio.run(left_early())
        for chunk in modelhook.stream(MODEL, "left early"):
            break
    """
    done = run_program(code, server)
    assert (done.stdout.split(), done.stderr) == (["syncasync"] * 3, "")


def test_a_stream_that_is_still_open_at_exit_ends_quietly(server):
    server.default = half_then(stall)
    done = run_program('chunks = iter(modelhook.stream(MODEL, "Hello there")); next(chunks)', server)
    assert (done.returncode, done.stderr) == (0, "")


@one_provider
def test_ctrl_c_that_makes_asyncio_lose_a_wake_up_still_ends_the_stream(server):
    code = """
        import signal, modelhook._base.sync
        modelhook._base.sync._CLEAN_UP_SECONDS = 0.05

        class Lost(asyncio.Future):
            def add_done_callback(self, callback, context=None):
                self.get_loop().call_soon(signal.default_int_handler, signal.SIGINT, None)

        async def wedged(request):
            yield await Lost()

        try:
            list(modelhook.stream(modelhook.define_model("a", "b", wedged), "go"))
        except KeyboardInterrupt:
            print(modelhook.generate(MODEL, "next").text)
    """
    assert run_program(code, server).stdout == "next\n"


def test_a_loop_that_is_closed_by_hand_does_not_harm_the_next(server):
    code = """
        import warnings
        warnings.simplefilter("ignore")  # asyncio's own, for sockets of a loop that was not shut down
        for prompt in "first", "second":
            loop = asyncio.new_event_loop()
            print(loop.run_until_complete(modelhook.agenerate(MODEL, prompt)).text)
            loop.close()
    """
    done = run_program(code, server)
    assert (done.stdout.split(), done.stderr) == (["first", "second"], "")


@posix
def test_parent_and_children_go_on_after_a_fork(server):
    code = """
        import warnings
        modelhook.generate(MODEL, "before")
        warnings.simplefilter("ignore")
        parent = os.getpid()
        children = [os.fork() for _ in range(3) if os.getpid() == parent]
        for number in range(20):
            prompt = f"Process {os.getpid()} {number}"
            assert modelhook.generate(MODEL, prompt, middleware=[modelhook.Retry(attempts=1)]).text == prompt
        if os.getpid() == parent:
            print([os.waitpid(child, 0)[1] for child in children], modelhook.generate(MODEL, "after").text)
    """
    done = run_program(code, server)
    assert (done.stdout, done.stderr) == ("[0, 0, 0] after\n", "")


@posix
@one_provider
def test_a_child_that_exits_leaves_the_connections_of_an_async_parent_alone(server):
    code = """
        with asyncio.Runner() as runner:
            runner.run(modelhook.agenerate(MODEL, "before"))
            if not (child := os.fork()):
                print(asyncio.run(modelhook.agenerate(MODEL, "child")).text)
                runner.close = lambda: None
                sys.exit()
            os.waitpid(child, 0)
            print(runner.run(modelhook.agenerate(MODEL, "after", timeout=60)).text)
    """
    done = run_program(code, server)
    assert (done.stdout, done.stderr) == ("child\nafter\n", "")
    assert server.requests[0].client_address == server.requests[2].client_address


@posix
@one_provider
def test_a_fork_while_another_thread_makes_the_first_call(server):
    code = """
        import signal, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        thread = threading.Thread(target=modelhook.generate, args=(MODEL, "first"))
        thread.start()
        while "modelhook_ollama" not in sys.modules:
            time.sleep(0.0001)
        if not (child := os.fork()):
            signal.alarm(60)
            print(modelhook.generate(MODEL, "child").text, flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run_program(code, server).stdout == "child\n0\n"


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("streamed", [False, True])
async def test_cancellation_frees_the_connection_and_keeps_finished_turns(server, stage, streamed):
    server.actions += [say(CALL), STAGES[stage], say("Done")]
    ran = []
    chat = modelhook.Chat(server.model, tools=[modelhook.Tool("work", function=lambda: ran.append(1))])

    async def read():
        async with chat.astream("go") as stream:
            return [chunk async for chunk in stream]

    task = asyncio.create_task(read() if streamed else chat.asend("go"))
    assert await asyncio.to_thread(server.stalling.wait, 30)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(server.hung_up.wait, 30)
    assert ((await chat.asend()).text, ran) == ("Done", [1])
    assert asyncio.all_tasks() == {asyncio.current_task()}


@posix
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("style", ["whole", "streamed", "inside a loop"])
def test_ctrl_c_frees_the_connection_and_keeps_finished_turns(server, stage, style):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("Signals reach only the main thread.")
    server.actions += [say(CALL), STAGES[stage], say("Done")]
    ran = []
    chat = modelhook.Chat(server.model, tools=[modelhook.Tool("work", function=lambda: ran.append(1))])

    def interrupt():
        if server.stalling.wait(30):
            threading.Event().wait(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    async def inside_a_loop():
        chat.send("go")

    calls = {
        "whole": lambda: chat.send("go"),
        "streamed": lambda: list(chat.stream("go")),
        "inside a loop": lambda: asyncio.run(inside_a_loop()),
    }
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)  # as Ctrl-C, but not pytest's own
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            calls[style]()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert server.hung_up.wait(30)
    assert (chat.send().text, ran) == ("Done", [1])


@posix
def test_the_real_ollama_killed_in_mid_stream_and_restarted(real_ollama, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("OLLAMA_HOST", url)
    model, prompt, seen = "ollama/smol360", "Write a long story about a lighthouse.", []
    with ollama_server.serve(url) as server, pytest.raises(modelhook.NetworkError) as caught:  # noqa: PT012
        for chunk in modelhook.stream(model, prompt, config={"temperature": 0, "max_output_tokens": 300}):
            seen.append(chunk.text)
            server.kill()
    assert caught.value.partial.text == "".join(seen) != ""
    with ollama_server.serve(url):
        reply = modelhook.generate(model, messages=caught.value.messages, config={"max_output_tokens": 5})
    assert reply.finish_reason == "length"
