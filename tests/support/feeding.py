"""Writing small input files, and running a command on them without starting a process."""

import json
import os
from pathlib import Path

from typer.testing import CliRunner

from tests.support.servers import build_environment

CASES = Path(__file__).parents[1] / "cases"


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_friends(path, pairs):
    path.write_text("user,friend\n" + "".join(f"{one},{other}\n" for one, other in pairs))
    return path


def parse_json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def invoke_command(module, *args, settings=None, input=None):
    """Run the one command of a module in `broadstreet.cli`. A `UserError` is raised as it is."""
    unset = dict.fromkeys(name for name in os.environ if name.startswith("BROADSTREET_"))
    return CliRunner().invoke(
        module.commands,
        list(map(str, args)),
        input=input,
        env=unset | build_environment(settings),
        catch_exceptions=False,
    )


def build_deletion(user, post):
    return {"delete": {"status": {"id_str": str(post), "user_id_str": user}}}


def build_scrub(user, post):
    return {"scrub_geo": {"user_id_str": user, "up_to_status_id_str": str(post)}}
