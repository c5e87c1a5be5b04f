"""Fit a scikit-learn model on Belief's examples, and score it beside its own swapped control.

python examples/scikit_learn.py [DATA]

DATA is a tree or a repo id; the default is the published repo. It needs `pip install ".[baselines]"`.
"""

import sys
from typing import Any

from sklearn.linear_model import LogisticRegression

import behaviorbench
from behaviorbench import Example

CONFIG = "belief-direct"


def outcomes(example: Example) -> list[str]:
    return example.outcomes or ["yes", "no"]


def features(example: Example) -> list[float]:
    """How the wallet has leant between the market's two outcomes: in all, lately, and in this event."""
    leaning = dict(zip(outcomes(example), (1, -1), strict=False))
    history = example.history or []
    views = (history, history[-3:], [record for record in history if record.event == example.event])
    return [sum(leaning.get(record.label, 0) for record in view) / (len(view) + 1) for view in views]


def main(data: str | None = None) -> None:
    rows, took_first = [], []
    for example in behaviorbench.examples(CONFIG, "train", data=data, limit=20_000, labels=True):
        assert example.answer
        rows.append(features(example))
        took_first.append(example.answer["choice"] == outcomes(example)[0])
    model = LogisticRegression().fit(rows, took_first)

    def predict(example: Example) -> dict[str, Any]:
        second, first = model.predict_proba([features(example)])[0]
        return {"confidence": 1, "probabilities": dict(zip(outcomes(example), (first, second), strict=False))}

    behaviorbench.run(CONFIG, predict, "logistic.jsonl", data=data)
    behaviorbench.run(CONFIG, predict, "logistic-swapped.jsonl", data=data, control="swapped")
    print(behaviorbench.report(["logistic.jsonl", "logistic-swapped.jsonl"], "logistic.md").read_text("utf-8"))


if __name__ == "__main__":
    main(*sys.argv[1:2])
