"""Seeded streams with a known law, so that every contestant can be checked for having learned."""

import json
import random
import string
from dataclasses import dataclass
from functools import cached_property

import numpy as np

POOL = 50_000  # distinct messages; a longer topic repeats them


@dataclass(frozen=True)
class Stream:
    seed: int
    width: int = 10
    shape: str = "named"  # or "flat" or "array"
    digits: int = 6
    shuffled_keys: bool = False
    levels: tuple[int, ...] = ()  # one category for each, with that many levels
    missing: float = 0.0
    bad: float = 0.0

    @cached_property
    def names(self):
        if self.shape == "array":
            return [f"x{place}" for place in range(self.width)]
        rng = random.Random(self.seed * 1000 + self.width + self.digits)
        words = (
            rng.choices(string.ascii_lowercase, k=rng.randint(2, 10)) for _ in range(self.width)
        )
        return [f"{''.join(word)}_{place}" for place, word in enumerate(words)]

    def arrays(self, rows, part=0):
        """Features of unlike scales, the level of each category, and the target."""
        law = np.random.default_rng(self.seed)
        scales = 10.0 ** law.uniform(-1, 2, self.width)
        weights = law.normal(size=self.width) / scales
        rng = np.random.default_rng([self.seed, part])
        x = ((rng.normal(size=(rows, self.width)) + 1) * scales).round(self.digits)
        codes = [rng.integers(count, size=rows) for count in self.levels]
        effects = sum(0.3 * law.normal(size=n)[c] for n, c in zip(self.levels, codes, strict=True))
        return x, codes, x @ weights + effects + 5 + 0.3 * rng.normal(size=rows)

    def rows(self, count, part=0):
        x, codes, y = self.arrays(count, part)
        rows = [dict(zip(self.names, values, strict=True)) for values in x.tolist()]
        for place, column in enumerate(codes):
            for row, code in zip(rows, column.tolist(), strict=True):
                row[f"kind_{place}"] = f"v{code}"
        return rows, y.round(self.digits).tolist()

    def messages(self):
        rng = random.Random(self.seed)
        messages = []
        for row, target in zip(*self.rows(POOL * 10 // max(10, self.width)), strict=True):
            names = rng.sample(list(row), len(row)) if self.shuffled_keys else list(row)
            features = {name: row[name] for name in names}
            for name in names:
                if self.missing and rng.random() < self.missing:
                    features[name] = None
                    if rng.random() < 0.5:
                        del features[name]
            if self.shape == "array":
                features = list(features.values())
            record = features if self.shape == "flat" else {"features": features}
            message = json.dumps(record | {"target": target}).encode()
            if rng.random() < self.bad:
                message = rng.choice([message[: len(message) // 2], b"\xff\xfe", b"{}", b"[1]"])
            messages.append(message)
        return messages

    def r_squared(self, predict):
        """Of `predict(rows, x)`, on records that no contestant has seen."""
        rows, y = self.rows(2000, part=1)
        errors = np.asarray(predict(rows, self.arrays(2000, part=1)[0])) - y
        return float(1 - np.mean(errors**2) / np.var(y))
