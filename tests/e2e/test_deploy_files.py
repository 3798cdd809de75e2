"""What can be checked of deploy/ with no container engine."""

import re
import tomllib
from pathlib import Path

import msgspec
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from broadstreet.settings import Settings

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def test_compose_publishes_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 3
    assert all(port.startswith("127.0.0.1:") for port in ports)


@pytest.mark.parametrize("name", ["worker", "more-workers", "friends"])
def test_compose_passes_the_privacy_settings_through(name):
    environment, volumes = SERVICES[name]["environment"], SERVICES[name]["volumes"]
    retentions = [f"{kind}_DAYS" for kind in ("RETENTION", "TRACE", "HOME", "HISTORY")]
    for setting in ("SECRET_KEY", "AGGREGATE_ONLY", *retentions):
        assert environment[f"BROADSTREET_{setting}"] is None  # which takes the host's value
    for setting, volume in zip(("COHORT", "IGNORE_POINTS"), volumes, strict=True):
        variable = f"BROADSTREET_{setting}"
        assert volume["source"] == f"${{{variable}:-/dev/null}}"
        assert environment[variable] == f"${{{variable}:+{volume['target'].replace(':-', '')}}}"


def test_compose_runs_a_command_that_exists(cli):
    assert "--every" in cli(*SERVICES["friends"]["command"], "--help").stdout


@pytest.mark.parametrize(
    "path",
    [
        "deploy/compose.yaml",
        "deploy/kubernetes/kustomization.yaml",
        "docs/deploy.md",
        "docs/local-servers.md",
    ],
)
def test_every_setting_named_exists(path):
    named = set(re.findall(r"BROADSTREET_([A-Z_]+)", (ROOT / path).read_text()))
    assert named
    assert named <= {field.name.upper() for field in msgspec.structs.fields(Settings)}


def test_every_dependency_has_a_pin_that_fits():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pins = dict(re.findall(r"^(\S+)==(\S+)", (DEPLOY / "constraints.txt").read_text(), re.M))
    required = project["project"]["dependencies"] + project["dependency-groups"]["dev"]
    for requirement in map(Requirement, required):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin, f"{requirement} has no pin: run .ci/pin"
        assert pin in requirement.specifier
