"""Controls: other histories to put in place of a wallet's own, to see what a score owes to that wallet's past."""

import re
from dataclasses import dataclass

from behaviorkit.base.errors import unknown_name

OWN, NONE, LAST, SWAPPED = "own", "none", "last", "swapped"
OTHER_MARKETS, OTHER_EVENTS = "other-markets", "other-events"
MEANINGS = {
    OWN: "the wallet's own history, in this project's wording",
    NONE: "no history",
    LAST: "only the latest rows",
    OTHER_MARKETS: "only rows of other markets",
    OTHER_EVENTS: "only rows of other events",
    SWAPPED: "another wallet's history",
}


@dataclass(frozen=True)
class Control:
    kind: str
    count: int | None = None
    """The K of `last:K`."""

    @classmethod
    def parse(cls, text: str) -> "Control":
        if count := re.fullmatch(r"last:([0-9]{1,9})", text):
            return cls(LAST, int(count[1]))
        if text not in MEANINGS or text == LAST:
            raise unknown_name("control", text, ("last:K" if kind == LAST else kind for kind in MEANINGS))
        return cls(text)

    def __str__(self) -> str:
        return self.kind if self.count is None else f"{self.kind}:{self.count}"
