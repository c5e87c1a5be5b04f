"""The mark by which a Parquet file says that this project made its rows. It outlives the tree's metadata/ folder."""

from collections.abc import Iterable, Mapping

from behaviorkit.base.results import Origin

_KEY = b"behaviorbench.origin"


def mark(origin: Origin) -> dict[bytes, bytes]:
    """What to add to the footer of a file with rows of this origin."""
    return {} if origin == "published" else {_KEY: origin.encode()}


def marked_origin(footers: Iterable[Mapping[bytes, bytes] | None]) -> Origin:
    """The origin that these files' footers show. One simulated file among others makes the whole simulated."""
    marks = {footer[_KEY] for footer in footers if footer and _KEY in footer}
    return "simulated" if b"simulated" in marks else "rebuilt" if marks else "published"
