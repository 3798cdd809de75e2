"""Settings that would give a wrong result or store real ids are refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet_models.risk import compute_probability
from broadstreet_models.rules import Curves

SECRET = "a key of at least sixteen characters"


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ("BROADSTREET_SECRETKEY", "SECRET_KEY"),
        ("BROADSTREET_SECRET", "SECRET_KEY"),
        ("BROADSTREET_SECERT_KEY", "SECRET_KEY"),
        ("BROADSTREET_SECRET_KEY_FILE", "SECRET_KEY"),
        ("broadstreet_secret_key", "SECRET_KEY"),
        ("BROADSTRET_SECRET_KEY", "SECRET_KEY"),
        ("BROAD_STREET_SECRET_KEY", "SECRET_KEY"),
        ("BROADSTREET_AGGREGATE", "AGGREGATE_ONLY"),
        ("BROADSTREET_AGREGATE_ONLY", "AGGREGATE_ONLY"),
        ("BROADSTREET_COHORT_FILE", "COHORT"),
        ("BROADSTREET_COHORTS", "COHORT"),
        ("BROADSTREET_RETENTION", "RETENTION_DAYS"),
        ("BROADSTREET_REDIS_URL", "REDIS"),
    ],
)
def test_misspelt_variable_is_refused_without_printing_its_value(variable, expected):
    with pytest.raises(UserError, match=f"^{variable} .* BROADSTREET_{expected},") as raised:
        Settings.from_environment({variable: SECRET})
    assert SECRET not in str(raised.value)


def test_unrelated_and_kubernetes_variables_are_ignored():
    services = ["", "_REDIS", "_KAFKA", "_HTTP", "_MODEL"]
    suffixes = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT", "PORT_6066_TCP_ADDR"]
    variables = [f"BROADSTREET{service}_{suffix}" for service in services for suffix in suffixes]
    variables += ["BROADSTREET_VERSION", "BROADSTREET_IMAGE", "OLD_BROADSTREET_TOKEN", "CI_TOKEN"]
    assert Settings.from_environment(dict.fromkeys(variables, "1")) == Settings()


def test_similar_variable_is_ignored_if_empty_or_if_the_setting_is_set():
    environment = {
        "BROADSTREET_AGGREGATE": "",
        "BROADSTREET_TOKEN_FILE": "token.txt",
        "BROADSTREET_TOKEN": SECRET,
    }
    assert Settings.from_environment(environment) == Settings(token=SECRET)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"slack_hours": (0.5, 2, 6)}, r"`exposed`.* 0\.02324.*ELEVATED=0\.022.*SLACK_HOURS=0\.5"),
        ({"elevated": 0.1}, r"`elevated`.*ELEVATED=0\.1 .*HIGH=0\.1"),
        ({"encounter_rate": 0, "friend_rate": 0}, r"`high`.* 0\.011.*HIGH=0\.1"),
        ({"retention_days": 4}, r"RETENTION_DAYS=4 .* 4\.5 .*SICK_HOURS=48"),
        ({"sick_hours": 300}, r"RETENTION_DAYS=14 .* 15 .*SICK_HOURS=300"),
        ({"retention_days": 1, "aggregate_only": True}, r"at least 2 .*LATE_HOURS=24"),
    ],
)
def test_inconsistent_settings_are_refused_with_their_values(changes, expected):
    with pytest.raises(UserError, match=expected):
        Settings(**changes)


def test_boundary_settings_are_accepted():
    assert Settings(retention_days=4.5).retention_s == Settings().rules.report_retention_s
    assert Settings(retention_days=2, aggregate_only=True).retention_days == 2
    assert Settings(slack_hours=(0.5, 2, 6), elevated=0.044).curves.elevated == 0.044


RATES = st.just(0.0) | st.floats(0.3, 4)
PROBABILITIES = st.floats(0.001, 0.03)


@settings(max_examples=60)
@given(st.builds(Curves, PROBABILITIES, RATES, PROBABILITIES, RATES, PROBABILITIES, PROBABILITIES))
def test_curves_are_accepted_exactly_when_enumeration_finds_every_level(curves):
    counts = [(x, n) for x in range(30) for n in range(30) if x or n]
    probabilities = [compute_probability(*pair, 1, curves) for pair in counts]
    levels = {2 if p >= curves.high else int(p >= curves.elevated) for p in probabilities}
    if len(levels) == 3:
        assert Settings(**curves._asdict()).curves == curves
    else:
        with pytest.raises(UserError, match="unreachable"):
            Settings(**curves._asdict())


def test_redis_urls_are_split_only_before_a_scheme():
    urls = ["redis://user:a,b@127.0.0.1:1", "rediss://127.0.0.1:2"]
    assert Settings(redis=", ".join(urls)).redis_urls == urls
