"""Which columns the user's rules pick. Names match whatever their letter case and spacing."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from streamlr.errors import SettingsError
from streamlr.features.schema import LENGTH, Rules
from streamlr.features.terms import Term

_CACHED_NAMES = 16_384


@lru_cache(_CACHED_NAMES)
def fold(name: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


class Selection:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.terms = [Term(text) for text in rules.terms]
        self.labels = [rules.target, *filter(None, [rules.sample_weight])]
        self.term_inputs = [name for term in self.terms for name in term.inputs]
        if fold(rules.target) in map(
            fold, (*rules.features, *rules.categorical, *self.term_inputs)
        ):
            raise SettingsError(f"the target {rules.target!r} cannot also be a feature")
        self._features = set(map(fold, rules.features))
        self._ignored = set(map(fold, rules.ignore))
        self._categorical = set(map(fold, rules.categorical))
        named = (*self.labels, *self.term_inputs, *rules.features, *rules.categorical)
        self._named = {prefix for name in named for prefix in _prefixes(name)}
        self._unmatched = {fold(name): name for name in (*named[len(self.labels) :], *rules.ignore)}
        self.is_feature = lru_cache(_CACHED_NAMES)(self._is_feature)

    def __reduce__(self) -> tuple[type, tuple[Rules]]:
        """scikit-learn copies fitted estimators, and the terms' functions cannot be copied."""
        return Selection, (self._rules,)

    def is_input(self, name: str) -> bool:
        return self.is_feature(name) or name in self.term_inputs or name.endswith(LENGTH)

    def is_named(self, name: str) -> bool:
        """Whether a rule asks for this field, or for one inside it."""
        return fold(name) in self._named

    def is_ignored(self, name: str) -> bool:
        return not self._ignored.isdisjoint(_prefixes(name))

    def is_categorical(self, name: str) -> bool:
        return not self._categorical.isdisjoint(_prefixes(name))

    def unmatched(self, known: Iterable[str]) -> list[str]:
        """The names in the rules that neither these columns nor any met so far have matched."""
        for name in known:
            self.is_feature(name)
        return list(self._unmatched.values())

    def _is_feature(self, name: str) -> bool:
        for prefix in _prefixes(name):
            self._unmatched.pop(prefix, None)
        if name in self.labels or self.is_ignored(name):
            return False
        return not self._features or not self._features.isdisjoint(_prefixes(name))


def _prefixes(name: str) -> list[str]:
    """A rule about `trip` covers `trip.km` too."""
    parts = fold(name).split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
