"""Controls: other histories to put in place of a wallet's own, to see what a score owes to that wallet's past."""

import re
from dataclasses import dataclass

from behaviorkit.base.errors import unknown_name

NONE = "none"
LAST = "last"
OTHER_MARKETS = "other-markets"
OTHER_EVENTS = "other-events"
SWAPPED = "swapped"
_NAMES = ("own", NONE, "last:K", OTHER_MARKETS, OTHER_EVENTS, SWAPPED)


@dataclass(frozen=True)
class Control:
    kind: str
    count: int | None = None
    """The K of `last:K`."""

    @classmethod
    def parse(cls, text: str) -> "Control":
        if count := re.fullmatch(r"last:([0-9]{1,9})", text):
            return cls(LAST, int(count[1]))
        if text not in _NAMES or text == "last:K":
            raise unknown_name("control", text, _NAMES)
        return cls(text)

    def __str__(self) -> str:
        return self.kind if self.count is None else f"{self.kind}:{self.count}"
