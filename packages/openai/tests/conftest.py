"""Stand-ins for a server."""

import json
from types import SimpleNamespace

import httpx2
import pytest
from faulty import FaultyServer

import modelhook
import modelhook_openai


@pytest.fixture
def server(monkeypatch):
    with FaultyServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
        monkeypatch.setenv("OPENAI_API_KEY", "environment-key")
        yield server


@pytest.fixture
def other():
    with FaultyServer() as server:
        yield server


@pytest.fixture
def canned():
    """Makes a model that is answered with the given replies in turn, and then with the last one again.

    Its requests never leave the process, whatever its base URL says.
    A reply is a JSON body, a list of stream events, or a status with a body. The result has `model`,
    and the `requests` and `bodies` that were sent.
    """

    def make(*replies, url="https://api.openai.com/v1", name="gpt-5.6", can=None, headers=None, **options):
        made = SimpleNamespace(requests=[], bodies=[])

        def answer(request):
            reply = replies[min(len(made.requests), len(replies) - 1)]
            made.requests.append(request)
            made.bodies.append(json.loads(request.content or "null"))
            reply = reply(made.bodies[-1]) if callable(reply) else reply
            status, body = reply if isinstance(reply, tuple) else (200, reply)
            if isinstance(body, list):
                body = "".join(f"data: {json.dumps(each)}\n\n" for each in body)
            text = body if isinstance(body, str) else json.dumps(body)
            return httpx2.Response(status, content=text.encode(), headers=headers)

        made.client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
        options = {
            "api_key": "secret-key",
            "http_client": made.client,
            "registry": modelhook.Registry(),
            **options,
        }
        made.model = modelhook_openai.define_model(name, can, base_url=url, **options)
        return made

    return make


@pytest.fixture(scope="session")
def fits_sdk():
    """Checks a request body against the types of OpenAI's own SDK, which must know every field of it."""
    from openai.types.chat.completion_create_params import CompletionCreateParams
    from openai.types.responses.response_create_params import ResponseCreateParams
    from sdk_types import check

    return lambda body: check(body, ResponseCreateParams if "input" in body else CompletionCreateParams)
