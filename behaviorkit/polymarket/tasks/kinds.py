"""All that Belief and Trade differ in. The rest of this package reads it here, and treats the two alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from behaviorkit.evaluate.answers import Form, Label, Number
from behaviorkit.evaluate.data import Columns
from behaviorkit.evaluate.metrics import F1, BalancedAccuracy, Mean, MedianError, Metric, accuracy, probability_metrics
from behaviorkit.polymarket import prompts, spec

YES_OR_NO = ("yes", "no")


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
    record_roles: tuple[str, ...]
    """What a record shows of an earlier row, after its label and number."""
    slices: Mapping[str, tuple[str, Mapping[int, str]]]
    """For each slice of the task's own, its role and the start of each of its bands."""
    control_notes: tuple[str, ...] = ()


def _confidence_error(truth: Columns, answers: Columns) -> np.ndarray:
    true, given = truth[spec.CONFIDENCE.name], answers[spec.CONFIDENCE.name]
    return np.where(np.isnan(given), np.maximum(true, 1 - true), np.abs(given - true))


def _amount_error(truth: Columns, answers: Columns) -> np.ndarray:
    return np.abs(np.nan_to_num(answers[spec.AMOUNT.name]) - truth[spec.AMOUNT.name])


def _log_amount_error(truth: Columns, answers: Columns) -> np.ndarray:
    return np.abs(np.log1p(np.nan_to_num(answers[spec.AMOUNT.name])) - np.log1p(truth[spec.AMOUNT.name]))


FLAGS = {0: "no", 1: "yes"}

BELIEF = TaskKind(
    name="belief",
    form=Form(
        Label(spec.CHOICE.name, YES_OR_NO, open=True, aliases=("outcome", "answer", "prediction", "stance")),
        (Number(spec.CONFIDENCE.name, 1),),
    ),
    metrics=(
        accuracy("choice_accuracy", spec.CHOICE.name),
        BalancedAccuracy("choice_balanced_accuracy", spec.CHOICE.name, YES_OR_NO),
        Mean("confidence_mae", _confidence_error),
        *probability_metrics(spec.CHOICE.name),
    ),
    headline=("choice_accuracy", "confidence_mae"),
    wording=prompts.BELIEF,
    clock=("clock", "end"),
    held="label",
    target_roles=(),
    record_roles=(),
    slices={"stake": (spec.STAKE.name, {0: "0-1 USDC", 1: "1-10 USDC", 10: "10-100 USDC", 100: "100+ USDC"})},
)

TRADE = TaskKind(
    name="trade",
    form=Form(
        Label(spec.DIRECTION.name, spec.DIRECTIONS, aliases=("answer", "prediction")),
        (Number(spec.AMOUNT.name, aliases=("amount_usdc", "amount")),),
    ),
    metrics=(
        accuracy("direction_accuracy", spec.DIRECTION.name),
        F1("direction_macro_f1", spec.DIRECTION.name, spec.DIRECTIONS),
        Mean("amount_log_mae", _log_amount_error, bad_row=0),
        Mean("amount_mae", _amount_error, bad_row=0),
        MedianError("amount_median_ae", _amount_error, bad_row=0),
        *probability_metrics(spec.DIRECTION.name),
    ),
    headline=("direction_accuracy", "amount_log_mae"),
    wording=prompts.TRADE,
    clock=("clock",),
    held="outcome",
    target_roles=("outcome", "last_price", "holding"),
    record_roles=("outcome", "price"),
    slices={flag.name: (flag.name, FLAGS) for flag in (spec.RESTING, spec.UNBACKED)},
    control_notes=("Under a control, a Trade example keeps its holding, which comes from the wallet's own past.",),
)
