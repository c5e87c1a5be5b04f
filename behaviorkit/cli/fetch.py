"""`behaviorbench fetch`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from behaviorkit.cli import console
from behaviorkit.cli.options import Encoding


def register(app: typer.Typer) -> None:
    app.command()(fetch)


def fetch(
    wallet_list: Annotated[Path, typer.Option(metavar="FILE", help="The wallets' addresses, one on each line.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    rate: Annotated[
        float, typer.Option(min=0.1, max=90, help="Requests a second, at most. The services allow 18.")
    ] = 10,
    retries: Annotated[int, typer.Option(min=0, help="Further tries of a request that fails.")] = 6,
    data_api: Annotated[
        str, typer.Option(metavar="URL", help="The Data API's base address.")
    ] = "https://data-api.polymarket.com",
    gamma_api: Annotated[
        str, typer.Option(metavar="URL", help="Gamma's base address.")
    ] = "https://gamma-api.polymarket.com",
    encoding: Encoding = None,
) -> None:
    """Download wallets' activity and their markets from Polymarket. Run it again to go on after a stop."""
    from behaviorkit.polymarket import fetch as fetching
    from behaviorkit.polymarket.sources import ReadOptions, read_wallet_list

    wallets = read_wallet_list(wallet_list, ReadOptions(encoding=encoding))
    with console.progress() as progress:
        record = fetching.fetch(
            wallets, out, data_api=data_api, gamma_api=gamma_api, rate=rate, retries=retries, progress=progress
        )
    for warning in record["warnings"]:
        console.warn(warning)
    console.say_table(("fetched", "count"), record["counts"].items())
    if record["counts"]["rows"]:
        console.say(f"\nNext: behaviorbench build {shlex.quote(str(out))} --out DIR")
