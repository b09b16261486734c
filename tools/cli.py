"""The `depthmark` command."""

import gc
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from depthmark.calibration import InputError
from depthmark.stream.output import explained, name_standard_output, printable
from depthmark.tools.commands.bench import bench
from depthmark.tools.commands.calibrate import calibrate
from depthmark.tools.commands.detect import detect
from depthmark.tools.commands.devices import devices
from depthmark.tools.commands.discover import discover
from depthmark.tools.commands.evaluate import evaluate
from depthmark.tools.commands.export import export
from depthmark.tools.commands.keys import keys
from depthmark.tools.commands.listen import listen
from depthmark.tools.commands.review import review
from depthmark.tools.commands.run import run
from depthmark.tools.commands.train import train
from depthmark.tools.interruption import Interruption


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "format_message"):  # wrong usage, which typer prints past our log
                error.message = printable(error.message)  # type: ignore[attr-defined]
            raise


app = typer.Typer(
    cls=_Commands,
    help="3D facial landmarks, live, from depth alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run)
app.command()(detect)
app.command()(devices)
app.command()(review)
app.command()(evaluate)
app.command()(export)
app.command()(train)
app.command()(discover)
app.command()(calibrate)
app.command()(listen)
app.command()(keys)
app.command()(bench)


def _print_version(wanted: bool) -> None:
    if wanted:
        from depthmark.tools.version import versions

        print(versions())
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Show the package's version and the shipped model's, and exit.",
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. A failed input or device gives one line, and exit status 1."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("depthmark").setLevel(logging.INFO)
    name_standard_output()
    try:
        with Interruption(expected=False):
            app()
    except (InputError, OSError) as error:
        sys.exit(f"depthmark: {printable(explained(error))}")
    finally:
        gc.freeze()  # a last collection of numba's objects would delay the exit by 0.2 s


if __name__ == "__main__":
    main()
