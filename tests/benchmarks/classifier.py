"""Scoring speed, compared with River and scikit-learn on the same posts.

python -m tests.benchmarks.classifier [FILE.jsonl.gz...]

With no file, the posts are the simulated city's. Times are CPU time, the best of three repeats.
"""

import gzip
import json
import sys
import time
from functools import partial
from itertools import chain, islice

from river import feature_extraction, linear_model
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

from broadstreet.cli.common.output import print_table
from broadstreet_models.city import DEMO, City
from broadstreet_models.text.classifier import Classifier

POST_COUNT = 30_000


def read_texts(path):
    if path is None:
        return list(
            islice(chain.from_iterable(hour.text for hour in City(DEMO).hours()), POST_COUNT)
        )
    with gzip.open(path) as file:
        return [json.loads(line)["text"] for line in islice(file, POST_COUNT)]


def build_scorers(texts):
    """Return functions that score `texts` from their 1- to 3-grams, with fitted weights."""
    classifier = Classifier.load()
    examples = [*texts[:2000], "I have the flu"]
    labels = classifier.predict(examples)
    river = feature_extraction.BagOfWords(ngram_range=(1, 3)) | linear_model.LogisticRegression()
    for text, sick in zip(examples, labels.tolist(), strict=True):
        river.learn_one(text, sick)
    hashing = HashingVectorizer(ngram_range=(1, 3))
    svm = SGDClassifier(random_state=0).fit(hashing.transform(examples), labels)

    def score_without_cache(batches):
        classifier.sentence_model.score_excerpt.cache_clear()
        return list(map(classifier.score_texts, batches))

    return {
        "broadstreet, linear stage": partial(classifier.compute_linear_scores, texts),
        "both stages": partial(score_without_cache, [texts]),
        "both stages, one post a call": partial(score_without_cache, [[text] for text in texts]),
        "River predict_proba_one": lambda: [river.predict_proba_one(text) for text in texts],
        "scikit-learn hashing": lambda: svm.decision_function(hashing.transform(texts)),
    }


def measure_cpu_s(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def main():
    for path in sys.argv[1:] or [None]:
        texts = read_texts(path)
        scorers = build_scorers(texts)
        repeats = [[measure_cpu_s(scorer) for scorer in scorers.values()] for _ in range(3)]
        costs = [min(times) / len(texts) * 1e6 for times in zip(*repeats, strict=True)]
        rows = [(name, cost, cost / costs[0]) for name, cost in zip(scorers, costs, strict=True)]
        print_table(["", "µs a post", "ratio"], rows, path or "simulated city")


if __name__ == "__main__":
    main()
