"""All that Belief and Trade differ in. The rest of this package reads it here, and treats the two alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from behaviorkit.polymarket import prompts, schema
from behaviorkit.run.form import Form, Label, Number
from behaviorkit.run.split import Columns
from behaviorkit.score.metrics import F1, BalancedAccuracy, Mean, MedianError, Metric, accuracy, probability_metrics

YES_OR_NO = ("yes", "no")
_CHOICE = schema.CHOICE.name
_CONFIDENCE = schema.CONFIDENCE.name
_DIRECTION = schema.DIRECTION.name
_AMOUNT = schema.AMOUNT.name


@dataclass(frozen=True, eq=False)
class TaskKind:
    name: str
    """As it stands in the names of configs."""
    form: Form
    metrics: Sequence[Metric]
    headline: tuple[str, ...]
    wording: prompts.Wording
    clock: tuple[str, ...]
    """The roles of when a row began and when it ended. One serves for both if a row takes no time."""
    held: str
    """The role of the outcome that a row is about."""
    target_roles: tuple[str, ...]
    """What an example shows of its target, besides the market."""
    slices: Mapping[str, tuple[str, Mapping[int, str]]]
    """For each slice of the task's own, its role and the start of each of its bands."""
    control_notes: tuple[str, ...] = ()


def _confidence_error(truth: Columns, answers: Columns) -> np.ndarray:
    true = truth[_CONFIDENCE]
    given = answers[_CONFIDENCE]
    return np.where(np.isnan(given), np.maximum(true, 1 - true), np.abs(given - true))


def _amount_error(truth: Columns, answers: Columns) -> np.ndarray:
    return np.abs(np.nan_to_num(answers[_AMOUNT]) - truth[_AMOUNT])


def _log_amount_error(truth: Columns, answers: Columns) -> np.ndarray:
    return np.abs(np.log1p(np.nan_to_num(answers[_AMOUNT])) - np.log1p(truth[_AMOUNT]))


FLAGS = {0: "no", 1: "yes"}

BELIEF = TaskKind(
    name="belief",
    form=Form(
        Label(_CHOICE, YES_OR_NO, open=True, aliases=("outcome", "answer", "prediction", "stance")),
        (Number(_CONFIDENCE, 1),),
    ),
    metrics=(
        accuracy("choice_accuracy", _CHOICE),
        BalancedAccuracy("choice_balanced_accuracy", _CHOICE, YES_OR_NO),
        Mean("confidence_mae", _confidence_error),
        *probability_metrics(_CHOICE),
    ),
    headline=("choice_accuracy", "confidence_mae"),
    wording=prompts.BELIEF,
    clock=("clock", "end"),
    held="label",
    target_roles=(),
    slices={"stake": (schema.STAKE.name, {0: "0-1 USDC", 1: "1-10 USDC", 10: "10-100 USDC", 100: "100+ USDC"})},
)

TRADE = TaskKind(
    name="trade",
    form=Form(
        Label(_DIRECTION, schema.DIRECTIONS, aliases=("answer", "prediction")),
        (Number(_AMOUNT, aliases=("amount_usdc", "amount")),),
    ),
    metrics=(
        accuracy("direction_accuracy", _DIRECTION),
        F1("direction_macro_f1", _DIRECTION, schema.DIRECTIONS),
        Mean("amount_log_mae", _log_amount_error, largest=np.inf),
        Mean("amount_mae", _amount_error, largest=np.inf),
        MedianError("amount_median_ae", _amount_error, largest=np.inf),
        *probability_metrics(_DIRECTION),
    ),
    headline=("direction_accuracy", "amount_log_mae"),
    wording=prompts.TRADE,
    clock=("clock",),
    held="outcome",
    target_roles=("outcome", "last_price", "holding"),
    slices={flag.name: (flag.name, FLAGS) for flag in (schema.RESTING, schema.UNBACKED)},
    control_notes=("Under a control, a Trade example keeps its holding, which comes from the wallet's own past.",),
)
