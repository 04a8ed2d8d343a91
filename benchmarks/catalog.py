"""Generated skills: a 4 KB body and one reference file each, in words with a natural spread of frequencies."""

import itertools
import random

from tests.support.trees import skill

_SYLLABLES = [start + vowel for start in "bdfgklmnprstvz" for vowel in "aeiou"]


class Generator:
    def __init__(self, seed=1):
        self._random = random.Random(seed)
        self._words = ["".join(self._random.choices(_SYLLABLES, k=self._random.randint(2, 4))) for _ in range(30_000)]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(20, len(self._words) + 20)))

    def words(self, count):
        return " ".join(self._random.choices(self._words, cum_weights=self._weights, k=count))

    def document(self, name):
        sections = "\n\n".join(f"## {self.words(3)}\n\n{self.words(105)}." for _ in range(5))
        return skill(name, f"{sections}\n\nSee [the notes](references/notes.md).", self.words(28))

    def skills(self, count):
        names = [f"{self.words(2).replace(' ', '-')}-{number}" for number in range(count)]
        files = {}
        for name in names:
            files[f"skills/{name}/SKILL.md"] = self.document(name)
            files[f"skills/{name}/references/notes.md"] = self.words(70)
        files["commands/review.md"] = "Review $ARGUMENTS."
        return names, files
