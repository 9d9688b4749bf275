"""What Google refuses in the `contents` of a generateContent request."""

from . import models
from .wire import objects_in, refuse_if

PAYLOADS = {
    "text",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "toolCall",
    "toolResponse",
    "executableCode",
    "codeExecutionResult",
}
RESULT_MEDIA = {"image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain"}


def check_history(request, ledger):
    contents = request.body.get("contents")
    refuse_if(not contents, "GenerateContentRequest.contents: contents is not specified.")
    for index, content in enumerate(contents):
        check_content(content, f"contents[{index}]", ledger)
    instruction = request.body.get("systemInstruction", {}).get("parts", [])
    refuse_if(any("text" not in part for part in instruction), "system_instruction takes only text parts.")
    modern = models.is_modern(request.model)
    refuse_if(modern and is_model(contents[-1]), "Requests ending with a model turn are not supported.")

    steps = join_model_contents(contents)
    prompts = [i for i, step in steps if not is_model(step) and not payloads(step, "functionResponse")]
    unanswered = []
    for index, step in steps:
        if is_model(step):
            refuse_if(unanswered, "A function call turn must be followed by a function response turn.")
            ledger.check(step["parts"], request)
            unanswered = client_calls(step)
            refuse_if(
                unanswered and index == 0,
                "Please ensure that function call turn comes immediately after a user turn or after a "
                "function response turn.",
            )
            if modern and unanswered and index > max(prompts, default=-1):
                check_first_call_is_signed(step, index)
        else:
            check_results(unanswered, payloads(step, "functionResponse"), request)
            unanswered = []


def is_model(content):
    return content.get("role") == "model"


def payloads(content, kind):
    return [part[kind] for part in content["parts"] if kind in part]


def join_model_contents(contents):
    """Each content with its index. A streamed reply may have been kept as one content for each chunk."""
    steps = []
    for index, content in enumerate(contents):
        if steps and is_model(content) and is_model(steps[-1][1]):
            steps[-1][1]["parts"] += content["parts"]
        else:
            steps.append((index, content | {"parts": list(content["parts"])}))
    return steps


def client_calls(step):
    """The calls that the server did not answer itself, as it does for remote MCP."""
    answered = {result.get("name") for result in payloads(step, "functionResponse")}
    return [call for call in payloads(step, "functionCall") if call.get("name") not in answered]


def check_content(content, where, ledger):
    refuse_if(content.get("role", "user") not in ("user", "model"), "Please use a valid role: user, model.")
    refuse_if(not content.get("parts"), f"{where}.parts: contents.parts must not be empty.")
    for index, part in enumerate(content["parts"]):
        kinds = part.keys() & PAYLOADS
        refuse_if(
            len(kinds) != 1 and not ledger.issued(part),
            f"{where}.parts[{index}].data: required oneof field 'data' must have one initialized field.",
        )
        refuse_if(
            kinds & {"functionCall", "toolCall", "toolResponse"} and not is_model(content),
            f"{where}.parts[{index}]: this part belongs in a model turn.",
        )
        refuse_if("inlineData" in part and not part["inlineData"].get("mimeType"), "Unsupported MIME type: ")
        refuse_if(
            any(
                part[kind].get("toolType") == "MEDIA_PROCESSING"
                for kind in kinds & {"toolCall", "toolResponse"}
            ),
            f"{where}.parts[{index}]: MEDIA_PROCESSING steps cannot be sent back.",
        )


def check_first_call_is_signed(step, index):
    first = next(part for part in step["parts"] if "functionCall" in part)
    refuse_if(
        not first.get("thoughtSignature"),
        f"Function call `{first['functionCall'].get('name')}` in the {index}. content block is missing a "
        "thought_signature.",
    )


def check_results(calls, results, request):
    if not results and not models.is_modern(request.model):
        return  # older models let a call go unanswered
    refuse_if(
        results and not calls,
        "Please ensure that function response turn comes immediately after a function call turn.",
    )
    refuse_if(
        len(calls) != len(results),
        "Please ensure that the number of function response parts is equal to the number of function call "
        "parts of the function call turn.",
    )
    for call, result in zip(calls, results, strict=True):
        # Google may answer a mismatch with an empty reply instead, which would hide the mistake.
        asked, answered = ((each.get("name"), each.get("id")) for each in (call, result))
        matches = asked == answered or asked == (result.get("name"), None)
        refuse_if(not matches, f"Function response {answered} does not match function call {asked}.")
        refuse_if("response" not in result, "function_response.response: required field is not set.")
        refuse_if(
            "computerUse" in request.tools
            and "safety_decision" in call.get("args", {})
            and "safety_acknowledgement" not in result["response"],
            f"The safety decision of {call.get('name')} must be acknowledged with safety_acknowledgement.",
        )
        check_result_media(result, request.model)


def check_result_media(result, model):
    media = [blob for part in result.get("parts", []) for blob in part.values()]
    refuse_if(
        media and not models.is_modern(model) and "computer-use" not in model,
        "Multimodal function responses are not supported for this model.",
    )
    for blob in media:
        kind = blob.get("mimeType")
        refuse_if(kind not in RESULT_MEDIA, f"Unsupported MIME type in function_response.parts: {kind}")
    for name in [each["$ref"] for each in objects_in(result["response"]) if "$ref" in each]:
        refuse_if(
            name not in [blob.get("displayName", "") for blob in media],
            f"The referenced name `{name}` in function_response.response does not match to a display_name "
            "in the function_response.parts.",
        )
