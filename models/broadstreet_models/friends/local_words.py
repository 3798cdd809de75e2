"""Learning each region's local words from located users, and scoring other users by them.

A word is local if the G-test finds that one region's users use it far more than expected. Local
words are combined by naive Bayes, with logarithmic term frequencies.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from broadstreet_models.arrays import Floats, Ints
from broadstreet_models.friends.graph import Float32s, Int32s
from broadstreet_models.friends.label_propagation import RegionScores, select_top_regions
from broadstreet_models.friends.regions import HomeMap
from broadstreet_models.jit import kernel
from broadstreet_models.text.tokenizer import tokenize

_MIN_AUTHORS = 3
_MIN_G_STATISTIC = 20.0  # exceeded at random by about one pair of word and region in 250,000
_SMOOTHING = 3.0  # pseudocount of authors for each word, distributed like the prior
_MAX_REGIONS_PER_WORD = 16


class WordCounts:
    """How often each author has used each word. Only hashes of words are kept."""

    def __init__(self) -> None:
        self._pairs: list[Ints] = [np.empty(0, np.int64)]  # author << 32 | word
        self._counts: list[Floats] = [np.empty(0)]

    def add(self, authors: Ints, texts: Sequence[str]) -> None:
        """Count the words of `texts`, whose authors' indexes are in `authors`."""
        tokens = tokenize(texts)
        pairs = np.repeat(authors, np.diff(tokens.offsets)) << 32 | tokens.hashes
        self._pairs.append(pairs)
        self._counts.append(np.ones(len(pairs)))
        if sum(map(len, self._pairs[1:])) > len(self._pairs[0]):
            self._merge()

    def build_matrix(self, rows: Ints, users: int) -> csr_array:
        """Return a matrix of users by words. An author's row is `rows[author]`, or none if -1."""
        self._merge()
        [pairs], [counts] = self._pairs, self._counts
        row = rows[pairs >> 32]
        words, column = np.unique(pairs[row >= 0] & 0xFFFFFFFF, return_inverse=True)
        return csr_array((counts[row >= 0], (row[row >= 0], column)), (users, len(words)))

    def _merge(self) -> None:
        pairs, inverse = np.unique(np.concatenate(self._pairs), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate(self._counts)).astype(np.float64)
        self._pairs, self._counts = [pairs], [counts]


class LocalWords:
    """Fitted on the located users' rows of `counts`, from `WordCounts.build_matrix`."""

    def __init__(self, counts: csr_array, home_map: HomeMap) -> None:
        located = np.flatnonzero(home_map.is_located)
        shape = len(home_map.centers), len(home_map.regions)
        residents = csr_array((np.ones(len(located)), (home_map.regions[located], located)), shape)
        author_counts = (residents @ counts.sign()).T.tocsr()  # a row for each word
        word_totals = author_counts.sum(axis=0) + 1
        self._prior = word_totals / word_totals.sum()
        local = _select_local_words(author_counts, self._prior)
        self.counts: csr_array = counts[:, local]
        """The columns of `counts` for local words."""
        self._word_weights = _keep_top_regions(author_counts[local])
        expected = _SMOOTHING * self._prior[self._word_weights.indices]
        self._word_weights.data = np.log1p(self._word_weights.data / expected)

    def score_regions(self, counts: csr_array) -> RegionScores:
        """Return the likeliest regions for each row of `counts`. An empty row has no shares."""
        scores = (counts.log1p() / np.log(2)) @ self._word_weights
        region_scores = RegionScores.allocate(counts.shape[0])
        _compute_posteriors(scores.indptr, scores.indices, scores.data, self._prior, *region_scores)
        return region_scores


def _select_local_words(author_counts: csr_array, prior: Floats) -> Ints:
    """Return the rows of `author_counts`, a matrix of words by regions, that pass the G-test."""
    table = author_counts.tocoo()
    observed, total = table.data, author_counts.sum(axis=1)[table.row]
    expected = total * prior[table.col]
    g = 2 * (rel_entr(observed, expected) + rel_entr(total - observed, total - expected))
    return np.unique(
        table.row[(observed >= _MIN_AUTHORS) & (observed > expected) & (g >= _MIN_G_STATISTIC)]
    )


def _keep_top_regions(author_counts: csr_array) -> csr_array:
    """Keep each word's largest `author_counts`, so that a user's scores stay sparse."""
    table = author_counts.tocoo()
    order = np.lexsort((-table.data, table.row))
    kept = order[
        np.arange(len(order)) - author_counts.indptr[table.row[order]] < _MAX_REGIONS_PER_WORD
    ]
    return csr_array((table.data[kept], (table.row[kept], table.col[kept])), author_counts.shape)


@kernel
def _compute_posteriors(
    offsets: Ints, scored: Int32s, scores: Floats, prior: Floats, regions: Int32s, shares: Float32s
) -> None:
    """Combine `prior` with each sparse row of log likelihood `scores`, and keep the top regions."""
    votes = np.zeros(len(prior))
    for row in range(len(regions)):
        first, last = offsets[row], offsets[row + 1]
        max_score = 0.0
        for index in range(first, last):
            max_score = max(max_score, scores[index])
        total = unscored = np.exp(-max_score)  # what every region would get with no evidence
        for index in range(first, last):
            votes[scored[index]] = prior[scored[index]] * np.exp(scores[index] - max_score)
            total += votes[scored[index]] - prior[scored[index]] * unscored
        for index in range(first, last):
            votes[scored[index]] /= total
        select_top_regions(votes, scored[first:last], last - first, regions[row], shares[row])
