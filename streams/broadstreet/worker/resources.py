"""The decoder, classifier and cohort, which a worker loads from disk once."""

from pathlib import Path

from broadstreet.areas.notifications import load_services
from broadstreet.classifier.online_learner import OnlineLearner
from broadstreet.files.decoder_factory import create_decoder
from broadstreet.pipeline.forecast_job import ForecastListener
from broadstreet.privacy.post_digests import add_digest_ids
from broadstreet.settings import Settings
from broadstreet.worker.jit_warmup import load_kernels


class WorkerResources:
    """Raises `UserError` for a file that is invalid. Connects to no server."""

    def __init__(self, settings: Settings, on_forecast: ForecastListener | None = None) -> None:
        self.on_forecast = on_forecast
        load_services(settings)  # refuses an invalid BROADSTREET_NOTIFY
        self.decoder = create_decoder(settings)
        self.learning = OnlineLearner(settings)
        self.cohort = _load_cohort(Path(settings.cohort), settings) if settings.cohort else None
        load_kernels(settings.rules, settings.curves, self.learning.base)


def _load_cohort(path: Path, settings: Settings) -> frozenset[str]:
    from broadstreet.files import read_cohort  # most workers read no table

    return add_digest_ids(read_cohort(path), settings)
