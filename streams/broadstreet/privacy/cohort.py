"""Restricting records to the users of BROADSTREET_COHORT."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np

from broadstreet.schema.records import Notice
from broadstreet_models.arrays import Bools


class CohortFilter(NamedTuple):
    """Selects the records of `members`, which are real ids. None selects every record."""

    members: Set[str] | None

    def contains(self, users: Sequence[str]) -> Bools:
        """Return whether each of `users` is in the cohort."""
        if self.members is None:
            return np.ones(len(users), np.bool_)
        return np.fromiter(map(self.members.__contains__, users), np.bool_, len(users))

    def filter_notices(self, notices: Iterable[Notice]) -> list[Notice]:
        """Return the members' `notices`, and every `forget`: a former member may be stored."""
        return [
            notice
            for notice in notices
            if self.members is None or notice.user in self.members or notice.kind == "forget"
        ]
