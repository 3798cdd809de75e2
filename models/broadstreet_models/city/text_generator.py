"""Post texts, sampled from pools that are generated from phrases.toml."""

import random
import re
import tomllib
from importlib.resources import files

import numpy as np
from numpy.random import Generator

from broadstreet_models.arrays import Bools, Ints
from broadstreet_models.city.districts import LOCAL_WORDS

_SLOT = re.compile(r"\{(\w+)\}")
_ORDINARY_COUNT, _HARD_NEGATIVE_COUNT, _SICK_COUNT = 16_000, 240, 2_000
_LOCAL_COUNT = 120  # for each district
_LOCAL_SHARE = 0.08  # of posts, those that name a place
_OTHER_DISTRICT_SHARE = 0.25  # of those, the ones whose district is random


class TextGenerator:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._phrases = tomllib.loads((files(__package__) / "phrases.toml").read_text("utf-8"))
        hard_negatives = self._build_pool("hard_negative", _HARD_NEGATIVE_COUNT)
        self._well = np.array(
            self._build_pool("ordinary", _ORDINARY_COUNT) + hard_negatives, object
        )
        self._sick = np.array(self._build_pool("sick", _SICK_COUNT), object)
        self._local = np.array([self._build_local_pool(words) for words in LOCAL_WORDS], object)

    def generate_texts(self, rng: Generator, district: Ints, sick: Bools) -> list[str]:
        """Return a text for each post, given its author's home `district` and `sick`."""
        texts = rng.choice(self._well, len(sick))
        local = np.flatnonzero(rng.random(len(sick)) < _LOCAL_SHARE)
        is_other = rng.random(len(local)) < _OTHER_DISTRICT_SHARE
        named_district = np.where(
            is_other, rng.integers(len(LOCAL_WORDS), size=len(local)), district[local]
        )
        texts[local] = self._local[named_district, rng.integers(_LOCAL_COUNT, size=len(local))]
        texts[sick] = rng.choice(self._sick, int(sick.sum()))
        return list(texts.tolist())

    def _build_local_pool(self, words: list[str]) -> list[str]:
        self._phrases["place"] = words
        return self._build_pool("local", _LOCAL_COUNT)

    def _build_pool(self, name: str, size: int) -> list[str]:
        return [self._expand_phrase(name) for _ in range(size)]

    def _expand_phrase(self, name: str) -> str:
        line: str = self._random.choice(self._phrases[name])
        return _SLOT.sub(lambda slot: self._expand_phrase(slot[1]), line) if "{" in line else line
