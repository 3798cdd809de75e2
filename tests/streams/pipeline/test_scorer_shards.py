"""Scorers that divide the shards, on real Redis, agree with one index of every fact."""

import random

import numpy as np
import pytest

from broadstreet.pipeline.scorer import Scorer
from broadstreet.store.checkpoint import SHARD_COUNT, get_control_key
from broadstreet.store.journal import Journal, JournalEntry, pack_facts
from broadstreet.store.shards import compute_shard
from broadstreet.store.windows import WindowStore
from broadstreet_models.digests import compute_digest
from broadstreet_models.event_time.watermark import ScoreTarget
from broadstreet_models.exposure.facts import REPORT, STATE, Facts, States, is_default_state
from broadstreet_models.exposure.index import ExposureIndex
from broadstreet_models.rules import HOUR_S, Curves, Rules
from tests.support.friends_store import store_friendships
from tests.support.post_generators import START

USERS = [f"user{index}" for index in range(120)]
SHARDS = range(SHARD_COUNT)
COMPARED_FIELDS = "level", "encounters", "sick_friends", "sick_friends_unmet"


def build_facts(rows):
    users, *columns = zip(*rows, strict=True)
    return Facts(list(users), *np.array(columns))


def write_facts(store, facts):
    digests = np.array(list(map(compute_digest, facts.user)))
    store.run_scripts(*WindowStore(store).build_add_calls(facts, digests))
    Journal(store).append(JournalEntry(pack_facts(facts), user_digests=digests.tobytes()))


def select_states(published, shards):
    users = [user for user in published if compute_shard(user) in shards]
    digests = np.array(list(map(compute_digest, users)), np.int64)
    return States(users, digests, np.array([published[user] for user in users], STATE))


def summarize_states(published):
    return {
        user: [state[field].tolist() for field in COMPARED_FIELDS]
        for user, state in published.items()
        if not is_default_state(np.array([state]))[0]
    }


def run_scorer(store, scorer, shards, now, published):
    """Score up to `now`, and record the changes and the shards' time as a publisher would."""
    checkpoint, entries = Journal(store).read(scorer.sequence_number)
    result = scorer.score_step(entries, ScoreTarget(now, now), checkpoint.clock)
    assert set(map(compute_shard, result.changes.user)) <= set(shards)
    published.update(zip(result.changes.user, result.changes.state, strict=True))
    times = {f"scored:{shard}": now for shard in shards}
    times["clock"] = min(times.get(f"scored:{n}", checkpoint.get_scored_time(n)) for n in SHARDS)
    store.client.hset(get_control_key(store, "progress"), mapping=times)


@pytest.mark.parametrize("seed", range(4))
def test_late_reports_and_reassignments_change_no_state(store, seed):
    rng = random.Random(seed)
    friendships = {tuple(sorted(rng.sample(USERS, 2))) for _ in range(100)}
    store_friendships(store, sorted(friendships))
    expected_index, expected, published = ExposureIndex(Rules(), Curves(), [0]), {}, {}
    assignment = [list(SHARDS[index::3]) for index in range(3)]
    scorers = [Scorer(store, shards, select_states({}, [])) for shards in assignment]

    for step in range(30):
        now = START + step * 7 * HOUR_S
        facts = build_facts(
            (
                rng.choice(USERS),
                REPORT if index < 2 else rng.randrange(6),
                now - rng.randrange(20 * HOUR_S),
                100 * step + index,
            )
            for index in range(60)
        )
        write_facts(store, facts)
        lagging_index = rng.randrange(6) if step % 5 == 3 else None
        for index, (scorer, shards) in enumerate(zip(scorers, assignment, strict=True)):
            if index != lagging_index:
                run_scorer(store, scorer, shards, now, published)

        expected_index.add(facts)
        reporters = expected_index.list_reporters()
        contacts = [[a if b == u else b for a, b in friendships if u in (a, b)] for u in reporters]
        expected_index.set_contacts(reporters, contacts)
        changes = expected_index.advance(now)
        expected.update(zip(changes.user, changes.state, strict=True))
        if lagging_index is None:
            assert summarize_states(published) == summarize_states(expected) != {}

        if step % 5 == 3:
            owner_count = rng.choice([1, 2, 3, 3])
            owners = [rng.randrange(owner_count) for _ in SHARDS]
            for index, scorer in enumerate(scorers):
                shards = [shard for shard in SHARDS if owners[shard] == index]
                added = set(shards).difference(assignment[index])
                scorer.reassign_shards(shards, select_states(published, added))
                assignment[index] = shards


def test_a_scorer_indexes_another_shards_visits_only_after_a_report(store):
    owned, other = USERS[0], next(u for u in USERS if compute_shard(u) != compute_shard(USERS[0]))
    shards, published = [compute_shard(owned)], {}
    scorer = Scorer(store, shards, select_states({}, []))
    write_facts(store, build_facts([(owned, 7, START, 1), (other, 7, START, 2)]))
    run_scorer(store, scorer, shards, START, published)
    assert scorer._index.exposure._user_ids.texts.tolist() == [owned]
    write_facts(store, build_facts([(other, REPORT, START - 1, 3)]))
    run_scorer(store, scorer, shards, START, published)
    assert published[owned]["encounters"].tolist() == [1, 1, 1]
