from typing import Annotated

import typer

from broadstreet.cli.common.output import JsonFlag, print_json
from broadstreet.core.console import print_message
from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
lazy from broadstreet.store.connection import Store
lazy from broadstreet.store.model_corrections import CorrectionStore

commands = typer.Typer()


@commands.command(rich_help_panel="Files and models")
def unlearn(
    runs: Annotated[int, typer.Option(min=1, help="How many runs to undo, newest first.")] = 1,
    everything: Annotated[
        bool, typer.Option("--all", help="Go back to the model as it was trained.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Undo the latest run of corrections, in every worker. A minute with no label ends a run."""
    correction_store = CorrectionStore.open_current(Store(Settings.from_environment()))
    if correction_store is None:
        raise UserError("nothing has been learnt: no worker has run with this prefix")
    if not everything and runs > (run_count := correction_store.count_runs()):
        raise UserError(f"runs that can be undone: {run_count}; --all undoes everything")
    undone, remaining = (
        correction_store.undo(None if everything else runs),
        correction_store.get_summary().learnt,
    )
    if as_json:
        print_json([{"undone": undone, "learnt": remaining}])
    else:
        print_message(f"Labels undone: {undone:,}. Labels still learnt: {remaining:,}.")
