"""What only a dataset's owners can say, and have not said yet. `describe` and `check` both warn of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from behaviorkit.base.wording import first_few
from behaviorkit.metadata import statements

MENDS = {
    "creator-missing": "Set `creators: [{type: Person, name: ...}]` in that file of the source.",
    "rai-missing": "Answer them in that file of the source, which `behaviorbench describe` writes. NeurIPS needs all.",
    "rai-draft": "Edit each in that file of the source, or confirm it by deleting its line under from_template.",
}


@dataclass(frozen=True)
class Gap:
    code: str
    file: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}: {self.message}. {MENDS[self.code]}"


def gaps(croissant: Mapping[str, Any]) -> Iterator[Gap]:
    if not croissant.get("creator"):
        yield Gap("creator-missing", statements.RELEASE, "nobody is named as the dataset's creator")
    if missing := [key for key in statements.REQUIRED if croissant.get(key) is None]:
        yield Gap("rai-missing", statements.RAI, f"these have no answer: {first_few(missing)}")
    if drafts := [key for key, value in croissant.items() if statements.DRAFT[:20] in str(value)]:
        yield Gap("rai-draft", statements.RAI, f"this project's text is published as a draft for {first_few(drafts)}")
