"""The linear models of the other programs, constrained to return broadstreet's verdicts.

Results are comparable only if the verdicts are equal, and broadstreet's model has features that
n-grams cannot express. Each model is therefore fitted at startup to broadstreet's verdicts on the
input, and scores every post. Its threshold passes every sick or uncertain post, and a precomputed
table confirms the posts that pass. An uncertain post costs a run of broadstreet's sentence encoder,
with a cache of the same size.
"""

import os
from functools import lru_cache
from pathlib import Path

import ctranslate2
import msgspec
import numpy as np

_MARGIN = 1e-6
_CACHED_EXCERPT_COUNT = 4096


class TrainingTexts(msgspec.Struct):
    sick: set[str]  # every text of the input that broadstreet flags
    excerpts: dict[str, tuple[int, ...]]  # of every text that its sentence model reads
    well: list[str]  # a sample of the other texts
    encoder_directory: str

    def list_candidates(self):
        return sorted(self.sick | self.excerpts.keys())


def fit_scikit_learn_classifier():
    """Return a function from a list of texts to their verdicts."""
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.linear_model import SGDClassifier

    candidates, well = (texts := read_training_texts()).list_candidates(), texts.well
    vectorize = HashingVectorizer(ngram_range=(1, 3), alternate_sign=False, norm=None).transform
    features = vectorize(candidates + well)
    labels = np.arange(len(candidates + well)) < len(candidates)
    weights = SGDClassifier(random_state=0).fit(features, labels).coef_[0]
    threshold = (features @ weights)[labels].min() - _MARGIN
    return confirm_verdicts(lambda texts: vectorize(texts) @ weights > threshold)


def fit_river_classifier():
    """Return a function from one text to its verdict."""
    from river import feature_extraction, linear_model

    candidates, well = (texts := read_training_texts()).list_candidates(), texts.well
    model = feature_extraction.BagOfWords(ngram_range=(1, 3)) | linear_model.LogisticRegression()
    texts = candidates + well
    for row in np.random.default_rng(0).permutation(len(texts)):
        model.learn_one(texts[row], row < len(candidates))

    def predict_probability(text):
        return model.predict_proba_one(text)[True]

    threshold, confirm = min(map(predict_probability, candidates)) - _MARGIN, _load_second_stage()
    return lambda text: predict_probability(text) > threshold and confirm(text)


def confirm_verdicts(select_candidates):
    """Return a classifier that looks up the texts for which `select_candidates` returns true."""
    confirm = _load_second_stage()

    def classify_texts(texts):
        verdicts = select_candidates(texts)
        verdicts[verdicts] = [confirm(texts[row]) for row in np.flatnonzero(verdicts)]
        return verdicts

    return classify_texts


def read_training_texts():
    data = Path(os.environ["BENCHMARK_TEXTS"]).read_bytes()
    return msgspec.msgpack.decode(data, type=TrainingTexts)


def _load_second_stage():
    """Return a function from a candidate's text to its verdict."""
    texts = read_training_texts()
    encoder = ctranslate2.Encoder(texts.encoder_directory, compute_type="int8", intra_threads=1)

    @lru_cache(_CACHED_EXCERPT_COUNT)
    def run_encoder(excerpt):
        encoder.forward_batch([excerpt])

    def confirm_text(text):
        if text in texts.excerpts:
            run_encoder(texts.excerpts[text])
        return text in texts.sick

    return confirm_text
