"""Options that several commands have."""

from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text that is not in Unicode, such as cp1252.")
]
Config = Annotated[str, Argument(metavar="CONFIG", help="Such as belief-direct, trade-profile or respan.")]
Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME", help="A metric for the main table, in place of its task's two. Repeatable."),
]
