"""The bridge from sync code, and the background loop."""

import asyncio
import contextvars
import signal
import threading

import pytest

import modelhook
from modelhook._base.sync import run_blocking


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def _signals():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("Signals reach only the main thread.")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_a_task_that_a_call_leaves_behind_ends_with_it():
    log, tasks = [], []

    async def linger():
        try:
            await asyncio.sleep(0.01)
            log.append("ran")
        finally:
            await asyncio.sleep(0)
            log.append("ended")

    async def leave():
        tasks.append(asyncio.create_task(linger()))

    modelhook.run_sync(leave())
    assert log == ["ended"]
    modelhook.run_sync(asyncio.sleep(0.02))
    assert log == ["ended"]


@pytest.mark.usefixtures("_signals")
def test_ctrl_c_in_async_code_cancels_it_at_its_next_wait():
    log = []

    async def work():
        ctrl_c()
        log.append("went on")
        try:
            await run_blocking(lambda: log.append("began another job"))
        except asyncio.CancelledError:
            await run_blocking(lambda: log.append("cleaned up"))
            raise

    with pytest.raises(KeyboardInterrupt):
        modelhook.run_sync(work())
    assert log == ["went on", "cleaned up"]


@pytest.mark.usefixtures("_signals")
@pytest.mark.parametrize("where", ["blocking code", "a second time"])
def test_ctrl_c_is_raised_on_the_spot_in(where):
    log = []

    def block():
        ctrl_c()
        log.append("went on")

    async def work():
        if where == "blocking code":
            await run_blocking(block)
        ctrl_c()
        block()

    with pytest.raises(KeyboardInterrupt):
        modelhook.run_sync(work())
    assert not log


@pytest.mark.usefixtures("_signals")
def test_ctrl_c_in_a_job_of_the_cores_lets_it_end_and_starts_no_other():
    log = []
    ours = {"__name__": "modelhook.job", "signal": signal, "log": log}
    job = eval("lambda: (signal.raise_signal(signal.SIGINT), log.append('ended'))", ours)

    async def work():
        await asyncio.gather(run_blocking(job), run_blocking(lambda: log.append("began")))

    with pytest.raises(KeyboardInterrupt):
        modelhook.run_sync(work())
    assert log == ["ended"]


@pytest.mark.usefixtures("_signals")
def test_ctrl_c_cancels_the_model_behind_a_stream():
    log = []

    async def generate(request):
        yield "Half"
        try:
            ctrl_c()
            await asyncio.sleep(60)
        except BaseException as error:
            log.append(type(error))
            raise

    with pytest.raises(KeyboardInterrupt):
        list(modelhook.stream(modelhook.define_model("a", "b", generate), "go"))
    assert log == [asyncio.CancelledError]


@pytest.mark.usefixtures("_signals")
def test_the_users_own_handler_is_left_in_charge():
    heard = []

    async def work():
        ctrl_c()
        return await asyncio.sleep(0, "done")

    before = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    try:
        assert (modelhook.run_sync(work()), heard) == ("done", [1])
    finally:
        signal.signal(signal.SIGINT, before)


def test_blocking_code_runs_on_the_callers_thread_unless_sent_away():
    assert modelhook.run_sync(run_blocking(threading.get_ident)) == threading.get_ident()
    assert modelhook.run_sync(run_blocking(threading.get_ident, on_thread=True)) != threading.get_ident()


def test_a_background_loop_lasts_until_it_is_closed_and_then_starts_afresh():
    background, name = modelhook.BackgroundLoop(), contextvars.ContextVar("name")

    async def where():
        return asyncio.get_running_loop(), name.get()

    name.set("mine")
    loop, seen = background.submit(where()).result()
    assert asyncio.run(background.call(where())) == (loop, seen) == (loop, "mine")
    background.close()
    assert loop.is_closed()
    name = contextvars.ContextVar("unset")
    with pytest.raises(LookupError):
        background.submit(where()).result()
    background.close()


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_background_work_that_is_cancelled_cleans_up_with_its_own_tasks(how):
    background, started, ended = modelhook.BackgroundLoop(), threading.Event(), threading.Event()

    async def work():
        stop = asyncio.Event()
        helper = asyncio.create_task(stop.wait())
        try:
            started.set()
            await asyncio.sleep(60)
        finally:
            stop.set()
            await helper
            ended.set()

    future = background.submit(work())
    assert started.wait(20)
    future.cancel() if how == "cancel" else background.close()
    assert ended.wait(20)
    assert future.cancelled()
    background.close()
