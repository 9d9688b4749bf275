"""Small records that workers share, each for a limited time."""

from collections.abc import Iterable

from . import _store
from ._place import Place, async_twin


class Shared:
    """Texts by key, which every process on the same database sees until they expire."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def put(self, key: str, text: str, seconds: float) -> None:
        """Keeps a text for that long, in place of any other with this key."""
        _store.expiring.put(self._place.database, key, text, seconds, replace=True)

    def add(self, key: str, text: str, seconds: float) -> bool:
        """`put`, unless the key is in use. Of several processes that try at once, one gets True."""
        return _store.expiring.put(self._place.database, key, text, seconds, replace=False)

    def get(self, key: str) -> str | None:
        """The text, or None if there is none or it has expired."""
        return _store.expiring.get_many(self._place.database, [key]).get(key)

    def get_many(self, keys: Iterable[str]) -> dict[str, str]:
        """The texts of those keys that have one."""
        return _store.expiring.get_many(self._place.database, keys)

    def find(self, prefix: str) -> dict[str, str]:
        """The texts whose keys start so."""
        return _store.expiring.find(self._place.database, prefix)

    def take(self, key: str) -> str | None:
        """Gets the text and removes it. Of several processes that try at once, one gets it."""
        return _store.expiring.take(self._place.database, key)

    def delete(self, key: str) -> None:
        """Removes the text, if there is one."""
        self.take(key)

    adelete = async_twin(delete)
    aput = async_twin(put)
    aadd = async_twin(add)
    aget = async_twin(get)
    aget_many = async_twin(get_many)
    afind = async_twin(find)
    atake = async_twin(take)
