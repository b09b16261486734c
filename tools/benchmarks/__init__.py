"""Measurements that are too long, or too dependent on the machine, to be tests."""

from collections.abc import Callable

import typer


def main_passing_options_on(benchmark: Callable[..., None]) -> None:
    """Run `benchmark` as a command. Options that it does not know are left in its context."""
    app = typer.Typer(add_completion=False)
    passing_on = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(context_settings=passing_on)(benchmark)
    app()
