"""Options that several commands have."""

from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text that is not in Unicode, such as cp1252.")
]
Config = Annotated[str, Argument(metavar="CONFIG", help="Such as belief-direct, trade-profile or respan.")]
Data = Annotated[
    str | None,
    Option(metavar="DIR|REPO", help="The dataset. Default: what a run file records, else the benchmark's Hub repo."),
]
Split = Annotated[
    str | None, Option(help="A split, or all. Default: what a run file records, else test (for respan, all).")
]
