"""`depthmark listen`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from depthmark.tools.commands.options import KeyOption
from depthmark.tools.interruption import Interruption


def listen(
    endpoints: Annotated[
        list[str] | None,
        typer.Argument(metavar="ENDPOINT", help="By default, where `run` publishes."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="Fail after this long with no record.")
    ] = None,
    key: KeyOption = None,
    server_key: Annotated[
        list[Path] | None,
        typer.Option(help="The publisher's NAME.key: once, or once for each endpoint."),
    ] = None,
) -> None:
    """Print a stream's records as JSON lines, until it ends. A replay cut short is an error."""
    from depthmark.stream import subscribe

    results = subscribe(
        endpoints or None, timeout_s=timeout, every=True, key=key, server_key=server_key
    )
    with Interruption(expected=True), results:
        logging.getLogger("depthmark").info("Listening to %s", ", ".join(results.endpoints))
        for result in results:
            print(result.to_json(), flush=True)
