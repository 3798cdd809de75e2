"""Checking whether the data is dense enough. The thresholds are heuristics."""

from collections.abc import Iterator

from broadstreet.inspection.results import InspectionResult

MIN_COLOCATED_SHARE = 0.05
MIN_COLOCATED_VISITS = 1000

_DOMINANT_SHARE = 0.25


def is_dense(colocated_count: int, visit_count: int) -> bool:
    """Return whether `colocated_count` co-located visits among `visit_count` are sufficient."""
    return colocated_count >= max(MIN_COLOCATED_VISITS, MIN_COLOCATED_SHARE * visit_count)


def check_density(result: InspectionResult) -> tuple[bool, list[str]]:
    """Return whether the data is dense enough at the narrowest slack, and the lines that say so."""
    visit_count, narrowest = result.everyone.located_posts, result.colocation[0]
    colocated_count, rest = narrowest.visits_with_company, result.without_suspect_points
    dense_enough = is_dense(colocated_count, visit_count)
    if not visit_count:
        headline = "Too sparse: no post has a trusted point, so there can be no encounter."
        return False, [headline, *_list_warnings(result)]
    verdict = "Dense enough" if dense_enough else "Too sparse"
    if dense_enough and not rest.dense_enough:
        verdict = "Depends on the suspect points"
    lines = [
        f"{verdict}: {_format_share(colocated_count, visit_count)} have someone else in the cell "
        f"within {narrowest.slack_hours:g} h."
    ]
    if not dense_enough:
        lines[0] += f" It takes about {MIN_COLOCATED_VISITS:,}, and {MIN_COLOCATED_SHARE:.0%}."
    if rest.located_posts < visit_count:
        share = _format_share(rest.visits_with_company, rest.located_posts)
        verdict = "dense enough" if rest.dense_enough else "too sparse"
        lines.append(f"Without the suspect points it is {verdict}: {share}.")
    if dense_enough and not rest.dense_enough:
        lines.append("The data can work only if those points are venues, and not centres of towns.")
    return dense_enough, [*lines, *_list_warnings(result)]


def _format_share(count: int, visit_count: int) -> str:
    return f"{count:,} of {visit_count:,} visits ({count / max(1, visit_count):.1%})"


def _list_warnings(result: InspectionResult) -> Iterator[str]:
    narrowest = result.colocation[0]
    if not result.everyone.sick_posts:
        yield "No post is sick, so nobody will be at risk. Posts need `text` or `sick`."
    elif narrowest.pairs and not narrowest.visits_near_sick:
        yield f"No visit is within {narrowest.slack_hours:g} h of a sick person's."
    if count := result.unscored_language_posts:
        yield (
            f"{count:,} of {result.everyone.posts:,} posts ({result.unscored_language_share:.1%}) "
            "are not scored for sickness, because they are marked as not in English."
        )
    top_point = max(result.suspect_points, key=lambda point: point.pairs, default=None)
    if top_point and top_point.pairs > _DOMINANT_SHARE * narrowest.pairs:
        share = top_point.pairs / narrowest.pairs
        point = top_point.point
        yield f"One exact point, {point}, makes {share:.0%} of the pairs. Is it a real place?"
    if result.friendships_between_authors is None:
        yield "Without --follows, sick friends do not count."
    elif not result.everyone.follows:
        yield "The file of follows has no usable row, so nobody has friends."
    elif not result.everyone.friendships:
        yield "No follow is mutual, so nobody has friends. For friendships, use user,friend."
    elif not result.friendships_between_authors:
        yield "No two friends both post. Do the files use the same ids?"
