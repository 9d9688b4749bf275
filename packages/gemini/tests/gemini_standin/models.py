"""What each model can do. A name that is not known here is taken to be modern."""

import re

THINKING_LEVELS = {
    "gemini-4-hydrogen": "LOW MEDIUM HIGH XHIGH",
    "gemini-4-neon": "LOW MEDIUM HIGH XHIGH",
    "gemini-4-argon": "LOW MEDIUM HIGH",
    "gemini-4-carbon": "LOW MEDIUM HIGH",
    "gemini-helium": "MINIMAL LOW MEDIUM HIGH XHIGH",
    "gemini-3.8-flash": "LOW MEDIUM HIGH",
    "gemini-3.7-flash": "LOW MEDIUM HIGH",
    "gemini-3.6-flash": "MINIMAL LOW MEDIUM HIGH",
    "gemini-3.5-flash": "MINIMAL LOW MEDIUM HIGH",
    "gemini-3.5-flash-lite": "MINIMAL LOW MEDIUM HIGH",
    "gemini-3.1-pro-preview": "LOW MEDIUM HIGH",
    "gemini-3.1-flash-lite": "MINIMAL LOW MEDIUM HIGH",
    "gemini-3-flash-preview": "MINIMAL LOW MEDIUM HIGH",
    "gemini-2.5-pro": "",
    "gemini-2.5-flash": "",
    "gemini-2.5-flash-lite": "",
    "gemma-4-31b-it": "MINIMAL HIGH",
    "gemma-4-26b-a4b-it": "MINIMAL HIGH",
}
THINKING_BUDGETS = {
    "gemini-2.5-pro": range(128, 32769),
    "gemini-2.5-flash": range(24577),
    "gemini-2.5-flash-lite": {0, *range(512, 24577)},
}
LISTED = [*THINKING_LEVELS, "gemini-embedding-2", "gemini-embedding-001"]

OLD_ACTION_MODELS = ("gemini-2.5-computer-use", "gemini-3.1-pro-preview", "gemini-3-flash-preview")
OLD_ACTIONS = """open_web_browser wait_5_seconds go_back go_forward search navigate click_at hover_at
    type_text_at key_combination scroll_document scroll_at drag_and_drop"""
COMMON_ACTIONS = "click type drag_and_drop press_key wait take_screenshot"
POINTER_ACTIONS = """double_click triple_click middle_click right_click mouse_down mouse_up move scroll
    key_down key_up hotkey"""
ACTIONS = {
    "ENVIRONMENT_BROWSER": f"{COMMON_ACTIONS} {POINTER_ACTIONS} navigate go_back go_forward",
    "ENVIRONMENT_DESKTOP": f"{COMMON_ACTIONS} {POINTER_ACTIONS}",
    "ENVIRONMENT_MOBILE": f"{COMMON_ACTIONS} go_back open_app list_apps long_press",
}


def is_modern(model):
    return not re.match(r"gemini-[12]\.|gemma", model)


def draws(model):
    return "-image" in model or "nano-banana" in model


def reads_every_word(model):
    return "-tts" in model and not re.match(r"gemini-(2\.|3\.1)", model)


def has_thinking_level(model, level):
    return level in THINKING_LEVELS[model].split() if model in THINKING_LEVELS else is_modern(model)


def active_actions(model, options):
    current = ACTIONS.get(options.get("environment"), ACTIONS["ENVIRONMENT_BROWSER"])
    names = OLD_ACTIONS if model.startswith(OLD_ACTION_MODELS) else current
    return set(names.split()) - set(options.get("excludedPredefinedFunctions", []))


def describe(model):
    embeds = "embedding" in model
    return {
        "name": f"models/{model}",
        "displayName": model.replace("-", " ").title(),
        "inputTokenLimit": 8192 if embeds else 1048576,
        "outputTokenLimit": 1 if embeds else 65536,
        "supportedGenerationMethods": ["embedContent" if embeds else "generateContent", "countTokens"],
    } | ({} if embeds else {"thinking": True})
