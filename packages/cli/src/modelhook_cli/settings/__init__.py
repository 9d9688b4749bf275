"""The command's settings and keys. A program gets them only by asking:

stored = settings.load()
stored.apply()
model = stored.find_model()
modelhook.generate(model, "Hello", config=stored.options_for(model))
"""

from ._settings import Settings, change, load, turn_off, turn_on
from ._store import folder

__all__ = ["Settings", "change", "folder", "load", "turn_off", "turn_on"]
