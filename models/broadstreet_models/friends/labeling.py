"""Labeling each edge as local or distant: from known homes, else by the model, else by LPMA."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broadstreet_models.arrays import Bools
from broadstreet_models.friends.graph import FriendGraph, ProgressCallback, ignore_progress
from broadstreet_models.friends.label_config import HOMES, LPMA, MODEL, LabelConfig
from broadstreet_models.friends.locality_model import LocalityModel, find_known_edges
from broadstreet_models.friends.lpma import LinkProbabilities, estimate_link_probabilities, run_lpma
from broadstreet_models.friends.regions import HomeMap

_LPMA_TIME_FRACTION = 0.35  # of the time that labeling takes


class Labels(NamedTuple):
    """Columns with a row for each edge, and the fitted parameters that produced them."""

    local: Bools
    lpma: Bools
    source: NDArray[np.uint8]  # an index in SOURCES
    link_probabilities: LinkProbabilities
    model: LocalityModel | None  # None if no home is known, or with `lpma_only`


def label_edges(
    graph: FriendGraph,
    home_map: HomeMap,
    label_config: LabelConfig,
    on_progress: ProgressCallback = ignore_progress,
) -> Labels:
    """Label each edge of `graph`. The result depends only on the arguments, not on core count."""
    known = find_known_edges(graph, home_map)
    link_probabilities = (
        LinkProbabilities(*label_config.link_probabilities)
        if label_config.link_probabilities
        else estimate_link_probabilities(graph, *known)
    )
    uses_model = not label_config.lpma_only and home_map.is_located.any()
    lpma_fraction = _LPMA_TIME_FRACTION if uses_model else 1
    lpma_labels = run_lpma(
        graph,
        link_probabilities,
        label_config.restarts,
        label_config.seed,
        lambda x: on_progress(x * lpma_fraction),
    )
    local, source = lpma_labels.copy(), np.full(len(lpma_labels), LPMA, np.uint8)
    if not uses_model:
        return Labels(local, lpma_labels, source, link_probabilities, None)
    local[known.both], source[known.both] = known.local[known.both], HOMES
    model = LocalityModel(
        graph, home_map, known, label_config.seed, lambda x: on_progress(x * (1 - lpma_fraction))
    )
    undecided = ~known.both & (graph.owners < graph.friends)

    def predict_edges(start: int, stop: int) -> None:
        first, last = graph.offsets[[start, stop]]
        edges = first + np.flatnonzero(undecided[first:last])
        edges = edges[model.is_reached(model.inference, edges)]
        mirrors = graph.reverse_edges[edges]
        local[edges] = local[mirrors] = model.predict_local(model.inference, edges)
        source[edges] = source[mirrors] = MODEL

    graph.run_in_parallel(predict_edges)
    return Labels(local, lpma_labels, source, link_probabilities, model)
