"""What Google refuses in the tools and settings of a generateContent request."""

import re

from . import models
from .wire import refuse_if

NEED_THE_FLAG = {"googleSearch", "googleMaps", "urlContext", "fileSearch", "codeExecution"}


def check_settings(request):
    check_built_ins(request)
    check_functions(request)
    check_computer_use(request)
    check_output(request)
    check_thinking(request)
    check_audio(request)
    refuse_if(request.vertex and "serviceTier" in request.body, "Invalid value at 'service_tier'.")
    refuse_if(
        "cachedContent" in request.body
        and request.body.keys() & {"tools", "toolConfig", "systemInstruction"},
        "CachedContent can not be used with GenerateContent request setting system_instruction, tools or "
        "tool_config.",
    )


def check_audio(request):
    model, config = request.model, request.body.get("generationConfig", {})
    parts = [part for each in request.body.get("contents", []) for part in each.get("parts", [])]
    if "-tts" in model or "-transcribe" in model:
        refuse_if("systemInstruction" in request.body, "Developer instruction is not enabled for this model.")
        refuse_if(request.tools, f"Tools are not enabled for {model}.")
    refuse_if("-tts" in model and config.get("responseModalities") != ["AUDIO"], f"{model} answers in AUDIO.")
    refuse_if(
        not models.reads_every_word(model) and any("speechMetadata" in part for part in parts),
        f"speech_metadata is not supported for {model}.",
    )
    if several := config.get("speechConfig", {}).get("multiSpeakerVoiceConfig"):
        speakers = [each["speaker"] for each in several["speakerVoiceConfigs"]]
        refuse_if(not 2 <= len(speakers) <= 10, "Between two and ten speakers must be given.")
        refuse_if(
            models.reads_every_word(model)
            and any(part.get("speechMetadata", {}).get("speaker") not in speakers for part in parts),
            "Each text part of a multi-speaker request must name one of the speakers in speech_metadata.",
        )
    hearing = config.get("audioTranscriptionConfig", {})
    refuse_if(
        hearing.get("mode") == "SMART" and (hearing.get("diarization") or hearing.get("wordTimestamp")),
        "Timestamps and diarization are incompatible with mode SMART.",
    )


def calling_config(request):
    return request.body.get("toolConfig", {}).get("functionCallingConfig", {})


def check_built_ins(request):
    tools, modern = request.tools, models.is_modern(request.model)
    refuse_if(
        request.combining and not modern, f"Tool call context circulation is not enabled for {request.model}."
    )
    if request.functions and tools.keys() & NEED_THE_FLAG:
        refuse_if(not modern, "Built-in tools and Function Calling cannot be combined in the same request.")
        refuse_if(
            not request.combining and not request.vertex,
            "Please enable tool_config.include_server_side_tool_invocations to use Built-in tools with "
            "Function calling.",
        )
    refuse_if(
        request.combining and request.functions and calling_config(request).get("mode") == "AUTO",
        "Function calling mode AUTO is not supported with include_server_side_tool_invocations.",
    )
    if "fileSearch" in tools:
        refuse_if(request.vertex, "File Search is not available on Vertex AI.")
        for other in ("googleSearch", "urlContext"):
            refuse_if(other in tools, f"fileSearch and {other} cannot be combined in the same request.")
        stores = tools["fileSearch"].get("fileSearchStoreNames") or [""]
        refuse_if(
            not all(re.fullmatch(r"fileSearchStores/[^/]+", store) for store in stores),
            "FileSearchStore name does not match the expected format fileSearchStores/{id}.",
        )
    time_range = tools.get("googleSearch", {}).get("timeRangeFilter", {})
    refuse_if(len(time_range) == 1, "Both start_time and end_time must be set in time_range_filter.")


def check_functions(request):
    names = [function.get("name", "") for function in request.functions]
    refuse_if(len(names) > 512, "At most 512 function declarations can be specified.")
    refuse_if(names and models.draws(request.model), f"Function calling is not enabled for {request.model}.")
    for name, function in zip(names, request.functions, strict=True):
        refuse_if(
            not re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", name, re.ASCII), f"Invalid function name {name!r}."
        )
        refuse_if(names.count(name) > 1, f"Duplicate function declaration found: {name}")
        if (schema := function.get("parametersJsonSchema")) is not None:
            refuse_if(
                "parameters" in function, "parameters and parameters_json_schema are mutually exclusive."
            )
            refuse_if(
                not isinstance(schema, dict) or str(schema.get("type", "object")).lower() != "object",
                f"The parameters of {name} must be of type object.",
            )
    config = calling_config(request)
    refuse_if(
        config and not names and not request.combining and "computerUse" not in request.tools,
        "Function calling config is set without function_declarations.",
    )
    if allowed := config.get("allowedFunctionNames"):
        refuse_if(
            config.get("mode") not in ("ANY", "VALIDATED"),
            "Please set allowed_function_names only when the mode is ANY or VALIDATED.",
        )
        refuse_if(
            set(allowed) - set(names), "allowed_function_names must be a subset of the declared functions."
        )


def check_computer_use(request):
    if "computerUse" not in request.tools:
        return
    model = request.model
    refuse_if(
        not models.is_modern(model) and "computer-use" not in model,
        f"Computer Use is not enabled for {model}.",
    )
    actions = models.active_actions(model, request.tools["computerUse"])
    for function in request.functions:
        refuse_if(function["name"] in actions, f"{function['name']} conflicts with a predefined function.")


def check_output(request):
    config, modern = request.body.get("generationConfig", {}), models.is_modern(request.model)
    mime_type = config.get("responseMimeType", "text/plain")
    schemas = config.keys() & {"responseSchema", "responseJsonSchema"}
    refuse_if(len(schemas) > 1, "response_schema and response_json_schema are mutually exclusive.")
    refuse_if(
        schemas and mime_type == "text/plain", "A schema with response mime type text/plain is unsupported."
    )
    refuse_if(
        mime_type == "application/json" and request.tools and not modern,
        "Tool use with a response mime type: 'application/json' is unsupported.",
    )
    refuse_if(
        not request.vertex and (config.get("presencePenalty") or config.get("frequencyPenalty")),
        f"Penalty is not enabled for {request.model}.",
    )
    refuse_if(
        modern and int(config.get("candidateCount", 1)) > 1,
        "Multiple candidates is not enabled for this model.",
    )


def check_thinking(request):
    model, config = request.model, request.body.get("generationConfig", {}).get("thinkingConfig", {})
    if level := config.get("thinkingLevel"):
        refuse_if("thinkingBudget" in config, "You can only set one of thinking budget and thinking level.")
        refuse_if(
            not models.has_thinking_level(model, level),
            f"Thinking level {level} is not supported for {model}.",
        )
    if "thinkingBudget" in config:
        budget = int(config["thinkingBudget"])
        refuse_if(model.startswith(("gemma", "gemini-4")), f"Thinking budget is not supported for {model}.")
        refuse_if(
            budget != -1 and budget not in models.THINKING_BUDGETS.get(model, [budget]),
            f"The thinking budget {budget} is invalid for {model}.",
        )
