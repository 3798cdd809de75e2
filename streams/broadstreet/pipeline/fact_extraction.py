"""The ingest step that reduces posts to what is stored: no text and no exact position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broadstreet.areas import AreaAggregator
from broadstreet.classifier.verdicts import Predictor, find_sick_posts
from broadstreet.privacy.post_ids import encode_post_ids
from broadstreet.privacy.pseudonyms import Pseudonymizer
from broadstreet.schema.records import Posts
from broadstreet.settings import Settings
from broadstreet_models import grid
from broadstreet_models.arrays import Bools, Ints, Records, take_items
from broadstreet_models.exposure.facts import RECOVERY, REPORT, Facts, join_facts
from broadstreet_models.exposure.tombstones import encode_revisions


class ExtractedFacts(NamedTuple):
    """Classified posts. `time`, `sick` and `area_rows` have a row for each post."""

    time: Ints
    sick: Bools
    area_rows: Records
    facts: Facts  # a visit, a report, and an onset or a recovery, as each post has them
    post_index: Ints  # for each fact, the row of its post

    def select(self, selected: Bools) -> ExtractedFacts:
        """Return the `selected` posts and their facts."""
        if selected.all():
            return self
        selected_facts = selected[self.post_index]
        post_index = (np.cumsum(selected) - 1)[self.post_index[selected_facts]]
        columns = self.time[selected], self.sick[selected], self.area_rows[selected]
        return ExtractedFacts(*columns, self.facts.select(selected_facts), post_index)


def join_extracted_facts(parts: Sequence[ExtractedFacts]) -> ExtractedFacts:
    """Concatenate one or more `parts`."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.time) for part in parts)])
    return ExtractedFacts(
        np.concatenate([part.time for part in parts]),
        np.concatenate([part.sick for part in parts]),
        np.concatenate([part.area_rows for part in parts]),
        join_facts([part.facts for part in parts]),
        np.concatenate([part.post_index + starts[index] for index, part in enumerate(parts)]),
    )


class FactExtractor:
    """Classifies posts, and builds their area rows and pseudonymized facts. It does no I/O."""

    def __init__(self, settings: Settings, predict: Predictor, aggregator: AreaAggregator) -> None:
        self._settings, self._predict, self._aggregator = settings, predict, aggregator
        self._pseudonymizer = Pseudonymizer(settings)

    def extract_facts(self, posts: Posts, selected: Bools) -> ExtractedFacts:
        """Return the `selected` posts, classified. In aggregate-only mode they have no facts."""
        sick = find_sick_posts(posts, self._predict, selected)
        has_facts = selected & (not self._settings.aggregate_only)
        facts, rows = self._build_facts(posts, has_facts, sick)
        area_rows = self._aggregator.build_rows(posts, sick)
        return ExtractedFacts(posts.time, sick, area_rows, facts, rows).select(selected)

    def _build_facts(self, posts: Posts, selected: Bools, sick: Bools) -> tuple[Facts, Ints]:
        """Return the facts of the `selected` posts, and the row of each fact's post."""
        is_updated = (posts.onset_s > 0) | posts.recovered
        (rows,) = np.nonzero(selected & (posts.visit | sick | is_updated))
        users = self._pseudonymizer.get_stored_ids(take_items(posts.user, rows))
        numbers = encode_post_ids(take_items(posts.id, rows), users, self._pseudonymizer)
        numbers = encode_revisions(numbers, posts.revision[rows])

        visits, reports, updates = (
            np.flatnonzero(m[rows]) for m in (posts.visit, sick, is_updated)
        )
        lat, lon = posts.lat[rows[visits]], posts.lon[rows[visits]]
        cells = np.concatenate(
            [
                grid.compute_cells(lat, lon, self._settings.cell_m),
                np.full(len(reports), REPORT),
                RECOVERY - posts.onset_s[rows[updates]],
            ]
        )
        order = np.concatenate([visits, reports, updates])
        users = take_items(users, order)
        return Facts(users, cells, posts.time[rows[order]], numbers[order]), rows[order]
