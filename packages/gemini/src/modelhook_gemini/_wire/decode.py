"""Gemini's responses as events. No I/O."""

from typing import Any

from modelhook import (
    BlockedError,
    Event,
    Finish,
    IncompleteReplyError,
    MalformedReplyError,
    Media,
    Part,
    ProviderData,
    ProviderError,
    Request,
    Text,
    Thinking,
    ToolCall,
    Usage,
    http,
)

from .._traits import traits_of
from .activity import Activity, pages
from .body import is_action, offers_actions
from .citations import citations, merged_grounding
from .encode import FLAG, Wire, asks_approval, bytes_of
from .errors import bad_ending, check_prompt
from .pieces import joined_calls
from .speech import as_samples
from .transcripts import Transcriber
from .usage import billed_searches, usage_of

_COUNTS = frozenset({"promptTokenCount", "candidatesTokenCount", "totalTokenCount"})
_IN_PIECES = frozenset({"willContinue", "partialArgs"})


class Decoder:
    """Reads the response to one request, whole or chunk by chunk.

    `before` is the answer that earlier requests of the same turn gave.
    """

    def __init__(self, request: Request[Any], issuer: str, activity: Activity, before: str) -> None:
        self.texts: list[str] = []
        """The answer text of each wire part."""
        self.continuation_token: str | None = None
        self._named: Wire = {}
        self._steps: list[Wire] = []
        self._searches: dict[str, int] = {}
        self._transcriber = Transcriber(issuer)
        self._issuer = issuer
        self._activity = activity
        self._request = request
        self._before = before
        self._usage: Wire = {}
        self._ending: Wire | None = None
        self._with_metadata: list[Wire] = []
        # A function call may turn out to be the server's own, so it waits here with all that follows it.
        self._held: list[Wire] = []

    def feed(self, chunk: Any) -> list[Event]:
        if isinstance(chunk, list):
            return [event for each in chunk for event in self.feed(each)]
        if "responseId" not in self._named and ("responseId" in chunk or "modelVersion" in chunk):
            self._named = chunk
        if (usage := chunk.get("usageMetadata")) and not usage.keys().isdisjoint(_COUNTS):
            self._usage = usage
        if "error" in chunk:
            raise _stream_error(chunk)
        if "promptFeedback" in chunk:
            check_prompt(chunk["promptFeedback"] or {})
        if not (candidates := chunk.get("candidates")):
            return []
        candidate = candidates[0]
        if len(candidates) > 1 or candidate.get("index"):
            raise MalformedReplyError("Gemini sent several candidates. Ask for one.", retryable=False)
        if len(candidate) > 1 + ("index" in candidate) or not (content := candidate.get("content")):
            content = candidate.get("content") or {}
            self._note(candidate)
        events: list[Event] = []
        for part in content.get("parts") or ():
            text = part.get("text") or ""
            self.texts.append("" if part.get("thought") else text)
            if self._held or "functionCall" in part:
                self._held.append(part)
                if "functionResponse" in part:
                    if self._ending is not candidate:  # the call's STOP was no end
                        self._ending = None
                    events += self.release(only_if_answered=True)
            elif text and len(part) == 1 and type(text) is str:
                events.append(text)
            elif event := self._part(part):
                events.append(event)
        return events

    def _note(self, candidate: Wire) -> None:
        ends = candidate.get("finishReason") not in (None, "FINISH_REASON_UNSPECIFIED")
        if ends and self.reason in (None, "STOP"):  # a later STOP undoes no block or limit
            self._ending = candidate
        self.continuation_token = candidate.get("continuationToken", self.continuation_token)
        if candidate.keys() & {"groundingMetadata", "urlContextMetadata", "citationMetadata"}:
            self._with_metadata.append(candidate)

    def release(self, *, only_if_answered: bool = False) -> list[Event]:
        """The parts that were held. A call that the server answered itself is not the caller's to run."""
        parts = self._held
        if any(_IN_PIECES.intersection(part.get("functionCall", ())) for part in parts):
            parts = joined_calls(parts)
        open_calls: list[Wire] = []
        for part in parts:
            if "functionCall" in part:
                open_calls.append(part)
            elif answer := part.get("functionResponse"):
                answered = next((each for each in open_calls if _answers(answer, each["functionCall"])), None)
                open_calls = [each for each in open_calls if each is not answered]
        if open_calls and only_if_answered:
            return []
        self._held = []
        for_caller = set(map(id, open_calls))
        events = (self._call(part) if id(part) in for_caller else self._part(part) for part in parts)
        return [event for event in events if event]

    def _call(self, wire: Wire) -> ToolCall | None:
        rest = dict(wire["functionCall"])
        if rest.get("willContinue"):  # cut off in the middle of its arguments
            self._ending = None if self.reason in ("STOP", "MAX_TOKENS") else self._ending
            return None
        name, arguments = rest.pop("name"), rest.pop("args", None)
        data: Wire = {"wire": {**wire, "functionCall": rest}}
        flagged = False
        if is_action(self._request, name):
            data["action"] = True
        elif isinstance(arguments, dict) and FLAG in arguments and offers_actions(self._request):
            flagged, rest["args"], arguments = True, arguments, dict(arguments)
            if not asks_approval(arguments.pop(FLAG)):
                raise BlockedError(f"Gemini's safety check forbids its call to {name!r}.", reason=FLAG)
        stamp = ProviderData(self._issuer, data)
        arguments = {} if arguments is None else arguments
        return ToolCall(name, arguments, rest.get("id", ""), confirm=flagged, provider_data=stamp)

    def _part(self, wire: Wire) -> Part | None:
        if "audioTranscription" in wire:
            return self._transcriber.text(wire)
        if step := wire.get("toolCall"):
            self._steps.append(step)
            self._count_searches({})
        rest = dict(wire)
        if "text" in wire:
            text, thought = rest.pop("text") or "", rest.pop("thought", False)
            if not isinstance(text, str):
                raise TypeError("a part's text is no string")
            if not text and not rest:
                return None
            if thought:
                return Thinking(
                    text, provider_data=ProviderData(self._issuer, {"wire": rest} if rest else {})
                )
            return Text(text, provider_data=self._stamp(rest))
        if (blob := wire.get("inlineData")) and blob.get("data") and not wire.get("thought"):
            rest["inlineData"] = {key: blob[key] for key in blob.keys() - {"data", "mimeType"}}
            if not rest["inlineData"]:
                del rest["inlineData"]
            kind = blob.get("mimeType", "application/octet-stream")
            media = Media(kind, bytes_of(blob), name=blob.get("displayName"), provider_data=self._stamp(rest))
            is_speech = "wav" in kind and traits_of(self._request.model.name).speaks
            return as_samples(media) if is_speech else media
        file = wire.get("fileData") or {}
        if file.get("fileUri", "").startswith(("https://", "gs://")) and not wire.get("thought"):
            return Media(file.get("mimeType", ""), url=file["fileUri"], provider_data=self._stamp(rest))
        return self._activity.part(wire) if wire else None

    def _stamp(self, rest: Wire) -> ProviderData | None:
        return ProviderData(self._issuer, {"wire": rest}) if rest else None

    @property
    def reason(self) -> str | None:
        return self._ending["finishReason"] if self._ending else None

    @property
    def usage(self) -> Usage | None:
        """The last counts, since each chunk repeats them. Without any, the core makes an estimate."""
        return usage_of(self._usage, self._searches) if self._usage or self._searches else None

    def _count_searches(self, grounding: Wire) -> None:
        per_prompt = traits_of(self._request.model.name).legacy
        self._searches = billed_searches(grounding, self._steps, per_prompt=per_prompt)

    def ending(self) -> Finish:
        return Finish(
            "length" if self.reason == "MAX_TOKENS" else "stop",
            self.reason,
            allow_empty=self.reason == "STOP" and traits_of(self._request.model.name).transcribes,
            response_id=self._named.get("responseId"),
            response_model=self._named.get("modelVersion"),
        )

    def finish(self, *, whole: bool) -> list[Event]:
        """What waited for the end of the response. `check` says whether that was a good end."""
        if whole and self._ending is None:
            self._ending = {"finishReason": "STOP"}  # a whole JSON body cannot have been cut off
        events = self.release() if self._held else []
        if not self._with_metadata:
            return events
        found = self._with_metadata
        grounding = merged_grounding(each.get("groundingMetadata") or {} for each in found)
        self._count_searches(grounding)
        urls = merged_grounding(each.get("urlContextMetadata") or {} for each in found)
        recited = merged_grounding(each.get("citationMetadata") or {} for each in found)
        fetched = pages(urls.get("urlMetadata", ()))
        events += self._activity.from_metadata(grounding, fetched)
        sources = recited.get("citationSources") or recited.get("citations") or ()
        return events + citations(
            grounding, self.texts, before=self._before, recited=sources, fetched=self._activity.urls
        )

    def salvage(self) -> list[Event]:
        """The held parts of a response that failed, as far as they can be read."""
        try:
            return self.release()
        except (BlockedError, LookupError, TypeError, AttributeError, ValueError):
            return []

    def check(self) -> None:
        if self._ending is None:
            raise IncompleteReplyError("The reply from Gemini ended before the model had finished.")
        if self.reason == "CONTINUATION" and not self.continuation_token:
            raise IncompleteReplyError(
                "Gemini paused its reply without a token to go on.", reason=self.reason
            )
        if self.reason not in ("STOP", "MAX_TOKENS", "CONTINUATION"):
            raise bad_ending(self._ending)


def _answers(response: Wire, call: Wire) -> bool:
    key = "id" if response.get("id") and call.get("id") else "name"
    return response.get(key) == call.get(key)


def _stream_error(chunk: Wire) -> ProviderError:
    code = chunk["error"].get("code") if isinstance(chunk["error"], dict) else None
    return http.status_error(code if isinstance(code, int) else 500, chunk, "Gemini")
