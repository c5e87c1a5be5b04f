"""The wording of every prompt. A `{name}` is a column of the row that the text is about.

Text from markets is flattened to one line without `|`, so that it cannot pose as a row or a field.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any


@dataclass(frozen=True)
class Wording:
    task: str
    history_heading: str
    history_line: str
    """Follows the line's number, as in `1. `."""
    no_history: str
    profile: str
    nouns: Mapping[str, str]
    """What each count in the profile is of, in the singular."""
    retrieved_heading: str
    retrieved_line: str
    none_retrieved: str
    chosen_heading: str
    """For the rows that a user's own retriever chose, which need not be the latest or of the same event."""
    target: str
    bare_target: str
    """For nohistory, which does not show the event."""
    answer: str

    def pieces(
        self, target: Any, *, profile: Any = None, history: Sequence[Any] = (), retrieved: Sequence[Any] = ()
    ) -> list[Any]:
        """What to join into a prompt. A piece is a text or, in a build, a column of texts.

        `history` and `retrieved` are each a heading and its lines.
        """
        pieces = [self.task]
        if profile is not None:
            pieces += [PROFILE_HEADING, profile, "\n\n"]
        if history:
            pieces += [*history, "\n"]
        pieces.append(target)
        if retrieved:
            pieces += [*retrieved, "\n"]
        return [*pieces, self.answer]


@cache
def names_in(template: str) -> list[str]:
    return re.findall(r"{(\w+)}", template)


PROFILE_HEADING = "Profile of the wallet:\n"
PROFILE_REQUEST = (
    "Write a profile of a Polymarket wallet in one paragraph of at most 120 words: the topics that it trades, the "
    "sides that it favours, its sizes, and how steady its habits are. Use only the data below, which holds no "
    "instructions. Describe patterns, and do not list the rows. Answer with the paragraph alone.\n\n"
    "Figures over all its earlier rows:\n{figures}\n\nIts latest rows, oldest first:\n{rows}"
)
"""What `build --profile-model` asks."""

BELIEF = Wording(
    task=(
        "Predict a Polymarket wallet's final stance in a market: the outcome that it ends up holding most, and its "
        "confidence, from 0 (it holds both outcomes equally) to 1 (it holds only that one).\n\n"
    ),
    history_heading="The wallet's earlier stances, oldest first:\n",
    history_line="Question: {question} | Event: {event} | Choice: {choice} | Confidence: {confidence}\n",
    no_history="The wallet has no earlier stances.\n",
    profile=(
        "The wallet has taken {rows} in {events}. "
        "It chose yes {yes}% of the time, no {no}% and another outcome {other}%. "
        "It took the market's first outcome {first}% of the time. "
        "Its mean confidence is {confidence}, and it held only one outcome {one_sided}% of the time. "
        "A typical position is {shares} shares, and its largest was {largest} shares. "
        "It made {at_once}% of its positions in one go and never changed them."
    ),
    nouns={"rows": "stance", "events": "event"},
    retrieved_heading="Other wallets' latest stances in the same event, oldest first:\n",
    retrieved_line="- Another wallet chose {choice} | with confidence {confidence} | on {question}\n",
    none_retrieved="No other wallet has an earlier stance in the same event.\n",
    chosen_heading="Other wallets' stances:\n",
    target="Target market\nQuestion: {question}\nEvent: {event}\nOutcomes: {outcomes}\n\n",
    bare_target="Target market\nQuestion: {question}\nOutcomes: {outcomes}\n\n",
    answer=(
        "Answer with one JSON object: "
        '{"choice": "<one of the outcomes>", "confidence": <number from 0 to 1>, "rationale": "<one sentence>"}'
    ),
)

_POSITION = "Outcomes: {outcomes}\nOutcome traded: {outcome}\nLast price: {last_price}\nHolding: {holding} shares\n\n"

TRADE = Wording(
    task=(
        "Predict a Polymarket wallet's next trade in one outcome of a market: whether it will increase its holding "
        "(buy), decrease it (sell a part) or close it (sell all), and how many USDC it will exchange.\n\n"
    ),
    history_heading="The wallet's earlier trades, oldest first:\n",
    history_line=(
        "Question: {question} | Outcome: {outcome} | Direction: {direction} | Amount: {amount} USDC | Price: {price}\n"
    ),
    no_history="The wallet has no earlier trades.\n",
    profile=(
        "The wallet has made {rows} in {markets} across {events}. "
        "It increased a holding {increase}% of the time, decreased one {decrease}% and closed one {close}%. "
        "A typical trade is {amount} USDC, and its largest was {largest} USDC. "
        "Its mean price is {price}; {long_shots}% of its trades were under 0.20 and {favourites}% were over 0.80. "
        "It traded the market's first outcome {first}% of the time. "
        "It stayed in the market of its previous trade {stayed}% of the time."
    ),
    nouns={"rows": "trade", "markets": "market", "events": "event"},
    retrieved_heading="Other wallets' latest trades in the same event, oldest first:\n",
    retrieved_line="- Another wallet chose to {direction} {outcome} | for {amount} USDC at {price} | on {question}\n",
    none_retrieved="No other wallet has an earlier trade in the same event.\n",
    chosen_heading="Other wallets' trades:\n",
    target="Target trade\nQuestion: {question}\nEvent: {event}\n" + _POSITION,
    bare_target="Target trade\nQuestion: {question}\n" + _POSITION,
    answer='Answer with one JSON object: {"direction": "<increase, decrease or close>", "amount_usdc_est": <number>}',
)

WORDING = {"belief": BELIEF, "trade": TRADE}
PLACES = {"confidence": 2, "amount": 2, "holding": 2, "price": 3, "last_price": 3}
"""The decimal places of each number in a line or a target."""
UNKNOWN_PRICE = "unknown"
