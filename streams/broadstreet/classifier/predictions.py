"""The output rows of `classify`."""

from itertools import islice

import msgspec

from broadstreet.classifier.examples import OTHER_LANGUAGE, REJECTED, Row
from broadstreet_models.syndromes import SYNDROME_NAMES
from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.syndromes import classify_syndromes

_MAX_PHRASES = 8
_DIGITS = 4


class Prediction(msgspec.Struct, gc=False, omit_defaults=True, kw_only=True):
    line: int
    id: str = ""
    user: str = ""
    time: str = ""
    score: float | None
    sick: bool
    syndrome: str | None = None
    text: str
    note: str | None = None
    why: dict[str, float] | None = None


def predict_rows(classifier: Classifier, rows: list[Row], *, explain: bool) -> list[Prediction]:
    predictions, scores = [], classifier.score_texts([row.text for row in rows])
    flags, rounded = (scores > 0).tolist(), scores.round(_DIGITS).tolist()
    for row, is_flagged, score in zip(rows, flags, rounded, strict=True):
        is_scored = row.note not in (REJECTED, OTHER_LANGUAGE)
        predictions.append(
            Prediction(
                line=row.line,
                id=row.id,
                user=row.user,
                time=row.time,
                score=score if is_scored else None,
                sick=is_flagged and row.note is None,
                text=row.text,
                note=row.note,
                why=_explain_score(classifier, row.text) if explain and is_scored else None,
            )
        )
    sick = [prediction for prediction in predictions if prediction.sick]
    syndromes = classify_syndromes([prediction.text for prediction in sick])
    for prediction, syndrome in zip(sick, syndromes.tolist(), strict=True):
        prediction.syndrome = SYNDROME_NAMES[syndrome]
    return predictions


def _explain_score(classifier: Classifier, text: str) -> dict[str, float]:
    largest = islice(classifier.explain(text).items(), _MAX_PHRASES)
    return {phrase: round(contribution, _DIGITS) for phrase, contribution in largest}
