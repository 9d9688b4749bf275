"""The public names: which there are, and that their annotations can be read and imported."""

import inspect
import traceback
import typing
from pathlib import Path

import modelhook

MODULES = [
    modelhook,
    modelhook.adapters,
    modelhook.http,
    modelhook.plugins,
    modelhook.schema,
    modelhook.testing,
]
MADE_BY_THE_CORE = [
    each.__init__ for each in (modelhook.Stream, modelhook.AsyncStream, modelhook.http.Response)
]
PUBLIC = {f"{each.__name__}.{name}": getattr(each, name) for each in MODULES for name in each.__all__}


def test_the_names_are_those_that_are_pinned():
    """To add a public name, add it to exports.txt too."""
    assert sorted(modelhook.__all__) == sorted(Path(__file__).with_name("exports.txt").read_text().split())
    loose = {
        name for name, value in vars(modelhook).items() if not inspect.ismodule(value) and name[0] != "_"
    }
    assert loose <= {*modelhook.__all__, "ModuleType", "import_module"}


def annotated(value):
    """A public function, or a class and its public methods."""
    if inspect.isfunction(value) or inspect.isclass(value):
        yield value
    if inspect.isclass(value):
        for name, member in inspect.getmembers(value):
            member = getattr(member, "fget", getattr(member, "__func__", member))
            ours = inspect.isfunction(member) and member.__module__.startswith("modelhook")
            if ours and (name[0] != "_" or name in ("__init__", "__call__")):
                yield member


def classes_in(hint):
    if typing.get_origin(hint) is typing.Unpack:  # it stands for keyword arguments, and is never passed
        hint = list(typing.get_type_hints(typing.get_args(hint)[0]).values())
    for each in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(each)
    if inspect.isclass(cls := typing.get_origin(hint) or hint) and cls.__module__.startswith("modelhook"):
        yield cls


def test_signatures_resolve_and_use_only_public_types():
    faults = set()
    for name, value in PUBLIC.items():
        for each in annotated(value):
            try:
                hints = [hint for key, hint in typing.get_type_hints(each).items() if key[0] != "_"]
            except NameError as error:
                faults.add(f"{each.__qualname__}: {error}")
                continue
            for cls in () if each in MADE_BY_THE_CORE else classes_in(hints):
                if not any(cls is public for public in PUBLIC.values()):
                    faults.add(f"{name} ({each.__name__}) uses {cls.__name__}")
    assert not faults, "\n".join(sorted(faults))


def test_a_traceback_shows_an_errors_public_name():
    shown = traceback.format_exception_only(modelhook.ApprovalRequired("Wait."))
    assert shown == ["modelhook.ApprovalRequired: Wait.\n"]
