"""How BehaviorBench trees are described and released. The prose is in templates/."""

from pathlib import Path

from behaviorkit.evaluate.leaderboard import eval_yaml
from behaviorkit.metadata.publication import Publication
from behaviorkit.polymarket.spec import BENCHMARK

PUBLICATION = Publication(
    BENCHMARK,
    templates=Path(__file__).with_name("templates"),
    schema_pages={"docs/schema_belief.md": "belief", "docs/schema_trade.md": "trade"},
    eval_yaml=eval_yaml,
    unit="wallet",
)
