"""The conformance kit, on the stand-in."""

import pytest
from gemini_standin import Turn, call, heard, speech

import modelhook
import modelhook_gemini
from modelhook.testing import ModelConformance

PNG = "iVBORw0KGgo="


def obliging(request):
    """Answers as a model that follows its request would."""
    config = request.body.get("generationConfig", {})
    if request.body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode") == "ANY":
        return call(request.functions[0]["name"], city="Paris")
    if "responseJsonSchema" in config:
        return request.body["contents"][-1]["parts"][0]["text"]
    if config.get("maxOutputTokens") == 1:
        return Turn("One", finish="MAX_TOKENS")
    text = "Paris is the capital."
    for stop in config.get("stopSequences", ()):
        text = text.partition(stop)[0]
    return text


class TestGemini(ModelConformance):
    @pytest.fixture
    def model(self, gemini):
        gemini.default = obliging
        return "gemini/gemini-4-hydrogen"

    def connect(self, url, key):
        registry = modelhook.Registry()
        modelhook_gemini.init(modelhook_gemini.Config(key, base_url=url), registry=registry)
        return modelhook_gemini.model("gemini-4-hydrogen", registry=registry)


class TestImages(ModelConformance):
    @pytest.fixture
    def model(self, gemini):
        def drawing(request):
            reply = obliging(request)
            return (
                [reply, {"inlineData": {"mimeType": "image/png", "data": PNG}}]
                if isinstance(reply, str)
                else reply
            )

        gemini.default = drawing
        return "gemini/gemini-nano-banana-3"


class TestSpeech(ModelConformance):
    @pytest.fixture
    def model(self, gemini):
        gemini.default = speech(bytes(100))
        return "gemini/gemini-3.8-flash-tts"


class TestTranscription(ModelConformance):
    @pytest.fixture
    def model(self, gemini):
        gemini.default = lambda request: (
            heard(reply) if isinstance(reply := obliging(request), str) else reply
        )
        return "gemini/gemini-3.5-transcribe"


class TestEmbeddings(ModelConformance):
    @pytest.fixture
    def model(self, gemini):
        return "gemini/gemini-embedding-2"
