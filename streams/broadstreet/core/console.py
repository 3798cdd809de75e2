"""Messages and progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console
lazy from rich.progress import Progress, TimeElapsedColumn

type ProgressCallback = Callable[[float], None]
type ProgressBar = Callable[[str, float | None], AbstractContextManager[ProgressCallback]]

# Markup is off, so that user input is printed literally.
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def print_message(message: str) -> None:
    """Print `message` to standard error."""
    stderr.print(message)


@contextmanager
def show_progress(description: str, total: float | None = None) -> Iterator[ProgressCallback]:
    """Show a progress bar if standard error is a terminal, and yield its increment function."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(
        *columns,
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
