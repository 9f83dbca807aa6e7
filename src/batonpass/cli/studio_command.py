"""`batonpass studio`: the traces on this machine, in a browser."""

import asyncio
import webbrowser
from contextlib import AsyncExitStack, suppress
from urllib.parse import quote

import click

from batonpass.base.errors import UserError
from batonpass.cli.terminal import printable
from batonpass.studio.server import serve
from batonpass.tracing.store import TraceStore


@click.command("studio")
@click.argument("trace_id", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
# Off by default, as other users of the machine can read the token in a browser's command line.
@click.option("--open/--no-open", "launch", help="Also open the address in a browser.")
def command(trace_id: str | None, port: int, launch: bool) -> None:
    """Browse traces in a local web app.

    It opens at TRACE_ID, if given: an id, the start of one, or "last".
    """
    store = TraceStore()
    store.status()  # a store that cannot be read is reported here, not in the browser
    page = f"#/traces/{quote(store.trace(trace_id).trace_id, safe='')}" if trace_id else ""
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(store, port, page, launch))


async def _serve(store: TraceStore, port: int, page: str, launch: bool) -> None:
    async with AsyncExitStack() as stack:
        try:
            address = await stack.enter_async_context(serve(store, port)) + page
        except OSError as error:
            raise UserError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from error
        click.echo(f"The studio is at {address}")
        click.echo(f"It shows {printable(str(store.path))}. Press Ctrl+C to stop.")
        if launch:
            await asyncio.to_thread(webbrowser.open, address)
        await asyncio.Event().wait()
