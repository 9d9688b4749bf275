"""What a plugin declares of a model: its capabilities and its config type."""

import dataclasses
import pickle
import typing

import pytest

import modelhook
from modelhook import Capabilities


class Tuned(modelhook.GenerationConfig):
    loud: bool | None = None


class WithDefault(modelhook.GenerationConfig):
    repeat: int = 2


def ask(config_type, **options):
    """The request that a model of this config type gets."""
    seen = []

    async def generate(request):
        seen.append(request)
        yield "ok"

    registry = modelhook.Registry()
    modelhook.generate(registry.define_model("own", "v1", generate, config_type=config_type), "Hi", **options)
    return seen[0]


@pytest.mark.parametrize("given", [None, {}, {"loud": False, "seed": 0}, Tuned(seed=1)])
def test_options_arrive_as_the_config_type(given):
    request, expected = ask(Tuned, config=given), Tuned(**dict(given or {}))
    for each in request, request.replace(stream=True), dataclasses.replace(request, stream=True):
        assert (each.config, each.options) == (expected, expected.model_dump(exclude_none=True))
    assert request.model.config_type is Tuned
    assert request.replace(config=Tuned(top_k=3)).options == {"top_k": 3}
    with pytest.raises(modelhook.ConfigError, match="Unknown option 'lod'"):
        ask(Tuned, config={"lod": True})


def test_options_hold_the_defaults_of_a_config_type():
    assert ask(WithDefault).options == {"repeat": 2}


@pytest.mark.parametrize("config_type", [dict, f"{__name__}:Tuned", modelhook.EmbedConfig])
def test_a_wrong_config_type_is_refused(config_type):
    with pytest.raises(modelhook.ConfigError, match="must be a class that extends"):
        ask(config_type, config={"seed": 1})


def test_annotations_that_name_a_config_type_resolve():
    assert modelhook.GenerationConfig in typing.get_args(typing.get_type_hints(modelhook.Options)["config"])
    assert typing.get_type_hints(modelhook.Embedder)["config_type"] == type[modelhook.EmbedConfig]


def test_only_the_capabilities_that_were_set_override():
    served = Capabilities(tools=True, multiturn=True)
    own = pickle.loads(pickle.dumps(Capabilities(tools=False, media=["image/*"])))
    assert served.overridden_by(own) == Capabilities(multiturn=True, media=("image/*",))
    assert served.overridden_by(Capabilities()) == served


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"tool": True}, "Did you mean 'tools'"),
        ({"tools": "no"}, "tools: .*boolean"),
        ({"media": "image/*"}, "media.*tuple"),
        ({"media": [1]}, "media.*string"),
        ({"gives": ["sound"]}, "gives.*'audio'"),
        ({"context_window": 0}, "context_window"),
    ],
)
def test_a_wrong_capability_is_refused(declared, cause):
    with pytest.raises(modelhook.ConfigError, match=cause):
        Capabilities(**declared)
