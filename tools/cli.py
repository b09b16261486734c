"""The `depthmark` command."""

import gc
import logging
import sys

import typer

from depthmark.calibration import InputError
from depthmark.tools.commands.bench import bench
from depthmark.tools.commands.calibrate import calibrate
from depthmark.tools.commands.detect import detect
from depthmark.tools.commands.devices import devices
from depthmark.tools.commands.discover import discover
from depthmark.tools.commands.evaluate import evaluate
from depthmark.tools.commands.export import export
from depthmark.tools.commands.keys import keys
from depthmark.tools.commands.listen import listen
from depthmark.tools.commands.run import run
from depthmark.tools.commands.train import train

app = typer.Typer(
    help="3D facial landmarks, live, from depth alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run)
app.command()(detect)
app.command()(devices)
app.command()(evaluate)
app.command()(export)
app.command()(train)
app.command()(discover)
app.command()(calibrate)
app.command()(listen)
app.command()(keys)
app.command()(bench)


def main() -> None:
    """Run the command line. A failed input or device gives one line, and exit status 1."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("depthmark").setLevel(logging.INFO)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"depthmark: {error}")
    finally:
        gc.freeze()  # a last collection of numba's objects would delay the exit by 0.2 s


if __name__ == "__main__":
    main()
