"""The report's conclusions, in words and as JSON."""

from typing import NamedTuple

from broadstreet.core.errors import UserError
from broadstreet.report.results import RULE_SETTINGS, Comparison, Findings
from broadstreet.report.tables import build_tables
from broadstreet_models.analysis.confidence_intervals import Estimate
from broadstreet_models.analysis.curve_fit import Effect, Fit, Verdict
from broadstreet_models.analysis.prevalence import MIN_PERIODS
from broadstreet_models.rules import Curves

SCHEMA_VERSION = 1
_MIN_LOSS_REDUCTION = 0.002  # relative; a smaller one is a tie
_VERDICT_HEADLINES = {
    "holds": "The paper's curve holds",
    "differs": "Differs from the paper's curve",
    "no_effect": "No effect found",
    "insufficient_data": "Too little data",
}
_DIRECTION_SENTENCES = {
    "raises": "More sickness follows.",
    "lowers": "Less sickness follows.",
    "none": "Allowing for how much people post, no difference in sickness is established.",
}


class Conclusion(NamedTuple):
    subject: str
    headline: str
    detail: str


def build_conclusions(findings: Findings) -> list[Conclusion]:
    fit, paper = findings.fit, Curves()
    conclusions = [
        _describe_effect("Encounters", fit.encounters if fit else None, *paper[:2]),
        _describe_effect("Sick friends", fit.sick_friends if fit else None, *paper[2:4]),
        _describe_forecast(findings),
    ]
    if findings.comparison:
        conclusions.append(_describe_comparison(findings.comparison))
    return conclusions


def get_verdicts(fit: Fit | None) -> dict[str, Verdict]:
    effects = {name: getattr(fit, name, None) for name in ("encounters", "sick_friends")}
    return {name: each.verdict if each else "insufficient_data" for name, each in effects.items()}


def format_settings(findings: Findings) -> list[str]:
    """Return the variables that adopt the curve of each effect that was found."""
    fields = findings.fit.get_adoptable_fields() if findings.fit else {}
    return [f"BROADSTREET_{name.upper()}={value:.4g}" for name, value in fields.items()]


def find_adoption_problem(findings: Findings) -> str | None:
    """Return the reason why workers would refuse `format_settings` alone, if there is one."""
    try:
        findings.settings.replace(**(findings.fit.get_adoptable_fields() if findings.fit else {}))
    except UserError as error:
        return f"Change the levels too: {error}"
    return None


def get_run_settings(findings: Findings) -> dict[str, object]:
    return {name: getattr(findings.settings, name) for name in (*RULE_SETTINGS, "timezone")}


def to_json(findings: Findings) -> dict[str, object]:
    correlation = findings.comparison.correlation if findings.comparison else None
    return {
        "schema": SCHEMA_VERSION,
        "days": len(findings.days),
        "person_days": findings.person_days,
        "fell_sick": findings.prior and findings.prior.fell_sick,
        "verdicts": get_verdicts(findings.fit),
        "conclusions": [conclusion._asdict() for conclusion in build_conclusions(findings)],
        "log_loss": {name: score.log_loss for name, score in findings.scores.items()} or None,
        "correlation": correlation
        and {"pearson": correlation.pearson._asdict(), "spearman": correlation.spearman},
        "settings": format_settings(findings),
        "ran_with": get_run_settings(findings),
        "tables": {name: table.to_records() for name, table in build_tables(findings).items()},
    }


def format_estimate(estimate: Estimate, format_spec: str = ".3f") -> str:
    """Format the value of `estimate`, and its interval in brackets.

    >>> format_estimate(Estimate(0.055, 0.05, 0.06))
    '0.055 (0.050 to 0.060)'
    """
    return "{} ({} to {})".format(*(format(end, format_spec) for end in estimate))


def _describe_effect(
    subject: str, effect: Effect | None, paper_scale: float, paper_rate: float
) -> Conclusion:
    if not effect:
        detail = "Too few of the people who were exposed fell sick."
        return Conclusion(subject, _VERDICT_HEADLINES["insufficient_data"], detail)
    detail = _DIRECTION_SENTENCES[effect.direction]
    if effect.direction != "none":
        detail += f" Exponent {format_estimate(effect.rate)}, against the paper's {paper_rate}."
        if not effect.is_scale_held:
            detail += f" Scale {format_estimate(effect.scale, '.4f')}, against {paper_scale}."
    return Conclusion(subject, _VERDICT_HEADLINES[effect.verdict], detail)


def _describe_forecast(findings: Findings) -> Conclusion:
    subject = "Forecasts"
    if not findings.scores:
        return Conclusion(subject, "Too little data", "Too few days, or too few who fell sick.")
    paper, forecast = (findings.scores[name].log_loss for name in ("paper", "learnt"))
    is_better = forecast < paper * (1 - _MIN_LOSS_REDUCTION)
    headline = "Learning does better" if is_better else "Learning adds nothing"
    detail = f"Log loss {forecast:.5f} for the forecast, and {paper:.5f} for the paper's curves."
    return Conclusion(subject, headline, detail)


def _describe_comparison(comparison: Comparison) -> Conclusion:
    subject, count = "Your reference series", len(comparison.pairs)
    unit = comparison.reference.unit + "s" * (count != 1)
    if not comparison.correlation:
        too_short = f"It shares {count} {unit} with the posts, and {MIN_PERIODS} are needed."
        detail = too_short if count < MIN_PERIODS else "One of the two series never changes."
        return Conclusion(subject, "Too little data", detail)
    _, (value, low, high), spearman = comparison.correlation
    detail = f"Pearson's r over {count} {unit} ({low:.2f} to {high:.2f}). By rank, {spearman:.2f}."
    lag, best = max(comparison.by_lag.items(), key=lambda item: item[1].pearson.value)
    if lag and round(best.pearson.value, 2) > round(value, 2):
        side = "ahead" if lag > 0 else "behind"
        detail += f" Highest, {best.pearson.value:.2f}, with the posts {abs(lag)} d {side}."
    return Conclusion(subject, f"Correlation {value:.2f}", detail)
