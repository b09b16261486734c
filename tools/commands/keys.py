"""`depthmark keys`."""

from pathlib import Path
from typing import Annotated

import typer

from depthmark.stream.output import printable
from depthmark.tools.commands.options import ForceOption


def keys(
    names: Annotated[
        list[Path],
        typer.Argument(metavar="NAME", help="A name for each pair, with a folder if wanted."),
    ],
    force: ForceOption = False,
) -> None:
    """Make keys, for a stream that other machines read.

    Writes NAME.key, to hand out, and NAME.key_secret, which only you can read. The publisher and
    each client need a pair:

    \b
      depthmark keys camera clients/door
      depthmark run realsense --publish tcp://0.0.0.0:5556 \\
          --key camera.key_secret --allow clients
      depthmark listen tcp://HOST:5556 \\
          --key clients/door.key_secret --server-key camera.key
    """
    from depthmark.stream.wire.keys import create_keys

    for path in create_keys(names, force):
        print(printable(str(path)))
