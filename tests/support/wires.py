"""The least of each wire format: a reply of text pieces or one call to `work`, whole or streamed."""

import json

KEY = "planted-key-0123456789"
CALL = object()
OLLAMA_SHOW = {
    "capabilities": ["completion", "tools"],
    "model_info": {"general.architecture": "test", "test.context_length": 8192},
}


def _json(value):
    return json.dumps(value, ensure_ascii=False).encode()


def _events(values):
    return b"".join(b"data: " + _json(each) + b"\r\n\r\n" for each in values)


class Gemini:
    model = "gemini/gemini-3.8-flash"

    def environment(self, url):
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}

    def prompt(self, request):
        return request["contents"][-1]["parts"][0]["text"]

    def body(self, pieces, streamed):
        def reply(piece, **ending):
            part = (
                {"functionCall": {"id": "c", "name": "work", "args": {}}}
                if piece is CALL
                else {"text": piece}
            )
            return {"candidates": [{"content": {"role": "model", "parts": [part]}, **ending}]}

        if streamed:
            return _events([*map(reply, pieces), reply("", finishReason="STOP")])
        return _json(reply(CALL if CALL in pieces else "".join(pieces), finishReason="STOP"))


class Ollama:
    model = "ollama/test"

    def environment(self, url):
        return {"OLLAMA_HOST": url}

    def prompt(self, request):
        return request["messages"][-1]["content"]

    def body(self, pieces, streamed):
        def reply(piece, done=False):
            calls = {"tool_calls": [{"id": "c", "function": {"name": "work", "arguments": {}}}]}
            message = {"role": "assistant", "content": ""} | (calls if piece is CALL else {"content": piece})
            return _json({"message": message, "done": done} | ({"done_reason": "stop"} if done else {}))

        if streamed:
            return b"\n".join([*map(reply, pieces), reply("", done=True), b""])
        return reply(CALL if CALL in pieces else "".join(pieces), done=True)


class OpenAI:
    model = "openai/test"

    def environment(self, url):
        return {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY}

    prompt = Ollama.prompt

    def body(self, pieces, streamed):
        def reply(piece, reason=None):
            call = {
                "index": 0,
                "id": "c",
                "type": "function",
                "function": {"name": "work", "arguments": "{}"},
            }
            message = {"tool_calls": [call]} if piece is CALL else {"content": piece}
            return {
                "choices": [
                    {"index": 0, "delta" if streamed else "message": message, "finish_reason": reason}
                ]
            }

        reason = "tool_calls" if CALL in pieces else "stop"
        if streamed:
            return _events([*map(reply, pieces), reply("", reason)]) + b"data: [DONE]\n\n"
        return _json(reply(CALL if CALL in pieces else "".join(pieces), reason))


WIRES = {"gemini": Gemini(), "ollama": Ollama(), "openai": OpenAI()}
