"""Options that several commands have."""

from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text that is not UTF-8 or UTF-16. [default: cp1252]")
]
