"""How Respan trees are described and released. The prose is in templates/."""

from pathlib import Path

from behaviorkit.evaluate.leaderboard import eval_yaml
from behaviorkit.metadata.publication import Publication
from behaviorkit.respan.spec import BENCHMARK

PUBLICATION = Publication(
    BENCHMARK,
    templates=Path(__file__).with_name("templates"),
    schema_pages={"docs/schema.md": None},
    card_facts=("language",),
    unit="task_id",
    eval_yaml=eval_yaml,
)
