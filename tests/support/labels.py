"""Labels for tests: an invented word for an illness, and a run of wrong labels."""

from itertools import product

SLANG_UNSEEN = "cancelled my plans, zorp is no joke"


def build_slang_labels(word):
    texts = [
        "I've got the {} again",
        "stuck at home with {}",
        "this {} is killing me",
        "day two of {}, send soup",
        "woke up with {} this morning",
    ]
    return [{"text": text.format(word), "sick": True} for text in texts]


SLANG = build_slang_labels("zorp")


def build_wrong_labels():
    prefixes = ["I have", "I've got", "home with", "still have", "I think I have", "woke up with"]
    conditions = ["the flu", "a cold", "a fever", "a sore throat", "a cough"]
    return [{"text": " ".join(parts), "sick": False} for parts in product(prefixes, conditions)]
