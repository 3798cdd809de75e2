"""A literal LPMA, its brute-force optimum, and graphs with known homes for scoring."""

import csv
import gzip
import math
from itertools import combinations

import numpy as np

from broadstreet_models.city import DEMO, City
from broadstreet_models.friends.graph import FriendGraph
from broadstreet_models.friends.home_areas import convert_to_cartesian
from broadstreet_models.friends.home_estimation import estimate_homes
from broadstreet_models.friends.label_config import LabelConfig
from broadstreet_models.friends.labeling import label_edges
from broadstreet_models.friends.local_words import WordCounts
from broadstreet_models.friends.regions import HomeMap, encode_places


def extract_ego_network(graph, user):
    """Return the sorted friends of `user`, and the directed links among them and `user`."""

    def list_friends(node):
        return graph.friends[graph.offsets[node] : graph.offsets[node + 1]].tolist()

    friends = list_friends(user)
    nodes = {user, *friends}
    return friends, {(a, b) for a in nodes for b in list_friends(a) if b in nodes}


def compute_log_probability(nodes, links, local, p_local, p_nonlocal):
    """Evaluate the paper's equation 5, pair by pair."""
    total = 0.0
    for i, j in combinations(nodes, 2):
        p = p_local if i in local and j in local else p_nonlocal
        total += math.log(p if (i, j) in links else 1 - p)
    return total


def run_reference_lpma(user, friends, links, start, p_local, p_nonlocal):
    """Run the paper's algorithm 1 line by line, with `start` as its random initial set."""
    nodes = [user, *friends]
    local = set(start) | {user}
    while True:
        converged = True
        best = compute_log_probability(nodes, links, local, p_local, p_nonlocal)
        for node in friends:
            changed = local - {node} if node in local else local | {node}
            current = compute_log_probability(nodes, links, changed, p_local, p_nonlocal)
            if current > best:
                local, best, converged = changed, current, False
        if converged:
            return local


def compute_max_log_probability(user, friends, links, p_local, p_nonlocal):
    """Return the maximum of equation 5 over every set of local `friends`."""
    sets = np.arange(1 << len(friends))
    size = np.bitwise_count(sets).astype(np.int64)
    linked = size.copy()  # the user is linked to each
    for bit, friend in enumerate(friends):
        lower = sum(1 << index for index in range(bit) if (friend, friends[index]) in links)
        linked += (sets >> bit & 1) * np.bitwise_count(sets & lower)
    unlinked = size * (size + 1) // 2 - linked
    gain = linked * math.log(p_local / p_nonlocal)
    gain += unlinked * math.log((1 - p_local) / (1 - p_nonlocal))
    return gain.max() + compute_log_probability(
        [user, *friends], links, {user}, p_local, p_nonlocal
    )


def is_optimal(graph, user, labels, probabilities):
    """Return whether the `labels` of the edges of `user` have the maximum likelihood."""
    friends, links = extract_ego_network(graph, user)
    local = np.array(friends)[labels[graph.offsets[user] : graph.offsets[user + 1]]].tolist()
    actual = compute_log_probability([user, *friends], links, {user, *local}, *probabilities)
    return actual > compute_max_log_probability(user, friends, links, *probabilities) - 1e-6


def generate_ego_network(rng, max_friend_count):
    """Return an ego network of user 0, with or without a planted group, and link probabilities."""
    size = int(rng.integers(1, max_friend_count + 1))
    inside = rng.random(size + 1) < rng.random()
    dense, sparse = sorted(rng.uniform(0.02, 0.9, 2), reverse=True)
    pairs = [
        (a, b)
        for a, b in combinations(range(size + 1), 2)
        if a == 0 or rng.random() < (dense if inside[a] and inside[b] else sparse)
    ]
    probabilities = sorted(rng.uniform(0.01, 0.9, 2), reverse=True)
    return FriendGraph.from_pairs(size + 1, *np.array(pairs).T), probabilities


def generate_towns(users, friendships, seed=0, town_size=200, distant_fraction=0.3):
    """Return pairs of friends, and each user's latitude and longitude.

    Degrees are log-normal. Most friends are close in their town's list of users, which creates
    triangles. User numbers are shuffled, so that they do not reveal homes.
    """
    rng = np.random.default_rng(seed)
    degree_weights = np.cumsum(rng.lognormal(sigma=1, size=users))
    candidate_count = int(1.4 * friendships)
    first, far = np.searchsorted(
        degree_weights, rng.uniform(0, degree_weights[-1], (2, candidate_count))
    )
    step = rng.laplace(scale=3 * friendships / users, size=candidate_count).astype(np.int64)
    near = np.minimum(first - first % town_size + (first + step) % town_size, users - 1)
    second = np.where(rng.random(candidate_count) < distant_fraction, far, near)
    pairs = np.sort((np.minimum(first, second) << 32 | np.maximum(first, second))[first != second])
    pairs = rng.permutation(pairs[np.diff(pairs, prepend=-1) > 0])[:friendships]
    centers = rng.uniform((-50, -170), (60, 170), (users // town_size + 1, 2))
    homes = centers[np.arange(users) // town_size] + rng.normal(scale=0.04, size=(users, 2))
    number = rng.permutation(users)
    return number[np.column_stack(np.divmod(pairs, 1 << 32))], homes[np.argsort(number)]


def read_public_rows(data_directory, name, kind):
    with gzip.open(data_directory / "geo" / f"{name}_{kind}.csv.gz", "rt") as file:
        return list(csv.reader(file))


def load_public_graph(data_directory, name):
    """Return the graph called `name`, and every user's true home."""
    pairs = np.array(read_public_rows(data_directory, name, "friends")[1:], int)
    homes = np.array(read_public_rows(data_directory, name, "homes")[1:], float)
    users, *where = homes.T
    points = np.full((int(max(pairs.max(), users.max())) + 1, 3), np.nan)
    points[users.astype(int)] = (
        convert_to_cartesian(*where) if len(where) == 2 else encode_places(*where)
    )
    return FriendGraph.from_pairs(len(points), *pairs.T), points


def sample_known_homes(points, share, seed):
    """Return a home map in which a random `share` of `points` is known."""
    known = np.random.default_rng(seed).random(len(points)) < share
    return HomeMap.from_points(np.where(known[:, None], points, np.nan), 50)


def score_hidden_friends(graph, points, share, seed):
    """Return accuracies on hidden friends of located users with ten or more, and on all edges."""
    home_map = sample_known_homes(points, share, seed)
    labels, located = label_edges(graph, home_map, LabelConfig()), home_map.is_located
    expected = home_map.is_near(points[graph.owners], points[graph.friends])
    has_many_friends = graph.degrees[graph.owners] >= 10
    edges = np.flatnonzero(has_many_friends & located[graph.owners] & ~located[graph.friends])
    scores = {"all edges": (labels.local == expected).mean()}
    if len(edges):
        votes = np.array([_compute_local_fraction(graph, home_map, edge) for edge in edges])
        local = expected[edges]
        scores["constant"] = max(local.mean(), 1 - local.mean())
        scores["lpma"] = (labels.lpma[edges] == local).mean()
        # The vote gets the threshold that scores best on these same edges.
        scores["vote"] = max(
            ((votes > threshold) == local).mean() for threshold in np.arange(0, 1, 0.05)
        )
        scores["default"] = (labels.local[edges] == local).mean()
    return scores


def _compute_local_fraction(graph, home_map, edge):
    """Return the fraction of the friend's located friends who are local to the owner of `edge`."""
    friend = graph.friends[edge]
    friend_points = home_map.points[
        graph.friends[graph.offsets[friend] : graph.offsets[friend + 1]]
    ]
    friend_points = friend_points[~np.isnan(friend_points[:, 0])]
    return home_map.is_near(friend_points, home_map.points[[graph.owners[edge]]]).mean()


def generate_city_with_words(user_count, days):
    """Simulate New York and six other towns. Returns the graph, true homes and word counts."""
    scenario = DEMO._replace(
        people=user_count,
        geo_active=user_count // 10,
        away_share=0.7,
        days=days,
        posts_a_day=4 * user_count,
        geo_active_post_share=0.1,
        geo_active_friendships=0,
        other_friendships=2 * user_count,
    )
    city, counts = City(scenario), WordCounts()
    for posts in city.hours():
        counts.add(posts.person, posts.text)
    words = counts.build_matrix(np.arange(user_count), user_count)
    return (
        FriendGraph.from_pairs(user_count, *city.friendships.T),
        convert_to_cartesian(*city.homes.T),
        words,
    )


def score_home_estimates(graph, points, words, seed, share=0.2):
    """Return fractions of the hidden users, such as `estimated` and `correct` to within 50 km."""
    home_map = sample_known_homes(points, share, seed)
    model = label_edges(graph, home_map, LabelConfig()).model
    users, regions, confidence = estimate_homes(model, words, None)
    is_correct, is_confident = (
        home_map.is_near(points[users], home_map.centers[regions]),
        confidence >= 0.8,
    )
    hidden = ~home_map.is_located & ~np.isnan(points[:, 0])
    largest = home_map.centers[[np.bincount(home_map.regions[home_map.is_located]).argmax()]]
    return {
        "largest region": home_map.is_near(points[hidden], largest).mean(),
        "estimated": len(users) / hidden.sum(),
        "correct": is_correct.sum() / hidden.sum(),
        "confidence": confidence.mean(),
        "confident": is_confident.sum() / hidden.sum(),
        "correct if confident": is_correct[is_confident].sum() / max(1, is_confident.sum()),
    }
