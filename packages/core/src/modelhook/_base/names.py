"""Help with misspelt names."""

from collections.abc import Iterable

from .errors import UnknownNameError, UnsupportedError


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a leading space that offers the near matches, or "" if there are none."""
    import difflib

    near = difflib.get_close_matches(name.lower(), list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def unknown_name(kind: str, name: str, known: list[str], prefixes: list[str]) -> UnknownNameError:
    provider = name.partition("/")[0]
    if provider in prefixes:
        own = ", ".join(each for each in known if each.startswith(f"{provider}/"))
        hint = did_you_mean(name, known) + (f" {provider} has: {own}." if own else "")
    else:
        hint = did_you_mean(provider, prefixes)
        hint = hint or f" No plugin has the prefix {provider!r}. Install the package that offers it."
    return UnknownNameError(f"Unknown {kind} {name!r}.{hint} Installed: {', '.join(prefixes) or 'none'}.")


def no_bare_tool(name: str, model: str, known: list[str]) -> UnsupportedError:
    return UnsupportedError(
        f"{model} has no built-in tool {name!r}, and no installed package offers it."
        f"{did_you_mean(name, known)} Tools by name: {', '.join(known) or 'none'}. "
        "Install a tool plugin that has it, or pass a function."
    )
