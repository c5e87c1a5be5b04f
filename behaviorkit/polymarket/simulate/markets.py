"""Markets: their events, lifetimes, popularity and prices."""

import json
import random
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from behaviorkit.polymarket.simulate.questions import TOPIC_SHARES, draw_event, slug

_EVENTS = 16_000
_MOST_IN_AN_EVENT = 16
_FIRST_ID = 9_000_001
_FIRST_BLOCK = 60_000_000
_DAY = 43_200
"""Polygon makes a block every two seconds."""


@dataclass(frozen=True)
class Markets:
    """One element of each array for each market, in order of topic and event."""

    table: pa.Table
    tokens: pa.Array
    """Two for each market."""
    event: np.ndarray
    popularity: np.ndarray
    """Cumulative, so that each topic has a stretch of 0 to 1 as long as its share."""
    opens: np.ndarray
    lasts: np.ndarray
    path: np.ndarray
    """Rows of the price's level, trend, swing and pace, in log odds."""

    def choose(self, rng: np.random.Generator, topics: np.ndarray) -> np.ndarray:
        """A market in each of these topics, by popularity."""
        shares = np.array(TOPIC_SHARES)
        points = np.cumsum(shares)[topics] - shares[topics] * rng.random(len(topics))
        return np.minimum(np.searchsorted(self.popularity, points), len(self.event) - 1)

    def first_price(self, market: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """The first outcome's price when this share of the market's life has passed."""
        level, trend, swing, pace = self.path
        odds = level[market] + trend[market] * elapsed + swing[market] * np.sin(pace[market] * elapsed)
        return 1 / (1 + np.exp(-odds))


def draw_markets(rng: np.random.Generator, scale: float) -> Markets:
    per_topic = np.ceil(np.array(TOPIC_SHARES) * _EVENTS * scale**0.68).astype(int)
    topics = np.repeat(np.arange(len(per_topic)), per_topic)
    sizes = np.minimum(rng.geometric(0.25, len(topics)), _MOST_IN_AN_EVENT)
    event = np.repeat(np.arange(len(topics)), sizes)
    count, topic = len(event), topics[event]
    weights = rng.lognormal(0, 0.9, len(topics))[event] * rng.lognormal(0, 0.5, count)
    weights *= (TOPIC_SHARES / np.bincount(topic, weights))[topic]
    words = random.Random(int(rng.integers(2**63)))
    tokens = [str(words.randrange(10**77, 2**256)) for _ in range(2 * count)]
    # A small simulation has few markets. In a shorter time they still overlap, as do a wallet's positions in them.
    days = min(round(800 * scale**0.4), 365)
    return Markets(
        table=_gamma_rows(words, topics, sizes, tokens),
        tokens=pa.array(tokens),
        event=event,
        popularity=np.cumsum(weights),
        opens=(_FIRST_BLOCK + rng.integers(0, days * _DAY, len(topics)))[event],
        lasts=rng.integers(2 * _DAY, 60 * _DAY, len(topics))[event],
        path=rng.normal([-0.4, 0, 0, 12], [1.1, 1.2, 0.3, 4], (count, 4)).T,
    )


def _gamma_rows(words: random.Random, topics: np.ndarray, sizes: np.ndarray, tokens: list[str]) -> pa.Table:
    rows: list[dict[str, str]] = []
    for event, (topic, size) in enumerate(zip(topics, sizes, strict=True), 1):
        title, questions = draw_event(words, topic, size)
        for question, outcomes in questions.items():
            index = len(rows)
            rows.append(
                {
                    "id": str(_FIRST_ID + index),
                    "question": question,
                    "slug": slug(question, index + 1),
                    "conditionId": f"0x{words.getrandbits(256):064x}",
                    "outcomes": json.dumps(outcomes),
                    "clobTokenIds": json.dumps(tokens[2 * index : 2 * index + 2]),
                    "event_slug": slug(title, event),
                }
            )
    return pa.Table.from_pylist(rows)
