"""Loads a model file, and reports a failure as a `UserError`."""

from pathlib import Path

from broadstreet.core.errors import UserError
from broadstreet_models.text.classifier import Classifier, ModelError


def load_model(path: str | Path | None) -> Classifier:
    try:
        return Classifier.load(path)
    except ModelError as error:
        raise UserError(str(error)) from None
