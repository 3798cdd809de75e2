"""The `broadstreet` command.

Each module of this package that defines `commands` registers them. Commands import their
dependencies lazily, which keeps `--help` and the queries fast.
"""

import atexit
import gc
import sys
from importlib import import_module
from pkgutil import iter_modules

lazy import typer

from broadstreet.core.errors import UserError
from broadstreet.core.gc_tuning import raise_gc_thresholds
lazy from broadstreet.core.console import print_message
lazy from broadstreet.settings import Settings
lazy from broadstreet.store.errors import REDIS_ERRORS, translate_redis_error

# These spend most of their time on imports. They have one thread, so no two lazy imports can race.
_LOOKUP_COMMANDS = {"explain", "risk", "trace"}


def main() -> None:
    """Run the command in `sys.argv`. A `UserError` or Redis error exits with status 1."""
    requested = set(sys.argv[1:2])
    if requested & _LOOKUP_COMMANDS:
        sys.set_lazy_imports("all")
    raise_gc_thresholds()
    atexit.register(gc.freeze)  # skips the final garbage collection
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Tells, as posts arrive, who has been near someone sick.")(lambda: None)
    # Each module is named after its command. Typer would be slow to build them all for one.
    names = [module.name for module in iter_modules(__path__) if not module.ispkg]
    for name in requested.intersection(names) or names:
        app.add_typer(import_module(f"{__name__}.{name}").commands)
    try:
        app(prog_name="broadstreet")
    except UserError as error:
        _exit_with_error(error)
    except Exception as error:
        if not isinstance(error, REDIS_ERRORS):
            raise
        _exit_with_error(translate_redis_error(Settings.from_environment(), error))


def _exit_with_error(error: UserError) -> None:
    print_message(f"error: {error}")
    sys.exit(1)
