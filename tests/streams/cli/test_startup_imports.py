"""Most of a short command's time is imports, so each loads only what it uses."""

import pytest

from tests.support.feeding import write_lines
from tests.support.post_generators import make_post


@pytest.mark.parametrize(
    ("command", "forbidden_modules"),
    [
        ("--help", "numpy redis numba river faust"),
        ("risk ana", "numpy aiokafka numba river faust"),
        ("feed {posts}", "duckdb numba river faust"),
        ("report --json", "matplotlib jinja2 faust"),
    ],
)
def test_a_command_loads_no_large_library_that_it_does_not_use(
    cli, settings, tmp_path, command, forbidden_modules
):
    posts = write_lines(tmp_path / "posts.jsonl", [make_post(1, "ana", 9), make_post(2, "ben")])
    arguments = [part.format(posts=posts) for part in command.split()]
    result = cli(*arguments, settings=settings, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert loaded & {"typer", *forbidden_modules.split()} == {"typer"}
