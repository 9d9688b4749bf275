import pytest

import modelhook
import modelhook_anthropic
import modelhook_gemini


@pytest.mark.parametrize("plugin", [modelhook_anthropic, modelhook_gemini])
@pytest.mark.parametrize("given", [None, "a-key"])
def test_init_refuses_at_once_what_is_no_config(plugin, given):
    with pytest.raises(modelhook.ConfigError, match="init takes a modelhook_"):
        plugin.init(given, registry=modelhook.Registry())
