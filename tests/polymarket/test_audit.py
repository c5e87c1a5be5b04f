import json
import shutil
from statistics import mean

import pandas as pd
import pyarrow.parquet as pq
import pytest

import behaviorbench as api
from behaviorkit.polymarket.building import build
from tests import reference, trees


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A tree for each kind of history, from fills whose positions overlap."""
    folder = tmp_path_factory.mktemp("crowded")
    fills, markets = reference.random_fills(1, count=1500)
    inputs = reference.write_fills(folder / "fills.csv", fills)
    options = {"markets": reference.write_markets(folder / "markets.csv", markets), "wallets": 10, "min_stake": 0}
    for history in ("rolling", "settled"):
        build(inputs, folder / history, history=history, **options)
    return {history: folder / history for history in ("rolling", "settled")}


@pytest.mark.parametrize(("task", "clock"), [("belief", "stance_first_block"), ("trade", "block_number")])
def test_the_shares_match_a_plain_count(crowded, cli, task, clock):
    rows = trees.rows(crowded["rolling"], f"{task}-splits")
    flags = []
    for index, row in enumerate(rows):
        if row["split"] == "test":
            own = [one for one in rows[:index] if one["wallet"] == row["wallet"]]
            shown = [one for one in own if task == "belief" or one[clock] < row[clock]][-30:]
            train = [one for one in rows if one["split"] == "train" and one["market_id"] == row["market_id"]]
            flags.append(
                {
                    "open_position": any(one.get("stance_last_block", 0) >= row[clock] for one in shown),
                    "same_event": any(one["event_slug"] == row["event_slug"] for one in shown),
                    "later_train_rows": any(one[clock] > row[clock] for one in train),
                }
            )
    result = json.loads(cli("audit", crowded["rolling"], "--json").out)["tasks"][task]
    assert result["rows"] == len(flags)
    assert {key: result[key] or 0 for key in flags[0]} == pytest.approx(
        {k: mean(f[k] for f in flags) for k in flags[0]}
    )
    assert sum(result["labels"]["test"].values()) == pytest.approx(1)


def test_the_audit_foretells_a_settled_build(crowded, tmp_path):
    audits = {history: api.audit(tree)["tasks"]["belief"] for history, tree in crowded.items()}
    assert audits["rolling"]["open_position"] > audits["settled"]["open_position"] == 0
    assert audits["rolling"]["baselines"] == audits["settled"]["baselines"]
    assert any(one["rolling"] != one["settled"] for one in audits["rolling"]["baselines"].values())
    for name, foretold in audits["rolling"]["baselines"].items():
        for history, tree in crowded.items():
            api.run("belief-direct", f"baseline:{name}", tmp_path / history, data=tree)
        gap = api.compare(tmp_path / "settled", tmp_path / "rolling")["metrics"]["choice_accuracy"]
        assert (gap["first"], gap["second"]) == (foretold["settled"], foretold["rolling"])
        assert {key: gap[key] for key in foretold["change"]} == pytest.approx(foretold["change"])


def test_what_a_published_shape_tree_cannot_tell_is_said(simulated_tree, published_tree, tmp_path, cli):
    tree = shutil.copytree(published_tree, tmp_path / "tree")
    for path in (tree / "dataset/Trade/splits").iterdir():
        pq.write_table(pq.read_table(path).drop_columns("block_number"), path)
    (tree / "metadata/dataset.yaml").write_text("rename: {outcomes: outcomes, stake_usdc: stake_usdc}")
    result = api.audit(tree)["tasks"]
    assert result["belief"] == api.audit(simulated_tree)["tasks"]["belief"]
    assert result["trade"]["later_train_rows"] is None and result["trade"]["same_event"] is None
    assert "unknown with a later train row" in cli("audit", tree).out
    assert "no test split" in cli("audit", tree / "docs").err


def test_the_table_of_the_data_and_the_support_rows_of_the_same_block_match_pandas(senate_tree):
    result = api.audit(senate_tree)["tasks"]
    rows, support = (pd.DataFrame(trees.rows(senate_tree, f"trade-{name}")) for name in ("splits", "support"))
    rows["earlier"] = rows.groupby("wallet").block_number.rank(method="min") - 1
    for split, part in rows.groupby("split"):
        summary = result["trade"]["splits"][split]
        assert [summary[key] for key in ("rows", "wallets", "markets")] == [
            len(part),
            *part[["wallet", "market_id"]].nunique(),
        ]
        for key, values in (("history_length", part.earlier), ("amount", part.label_amount_usdc_est)):
            assert list(summary[key].values()) == pytest.approx(list(values.quantile([0.25, 0.5, 0.75])))
        busiest, sizes = summary["wallets_with_half_the_rows"], part.wallet.value_counts()
        assert sizes[: busiest - 1].sum() < len(part) / 2 <= sizes[:busiest].sum()
    theirs = (
        support[["block_number", "amount_usdc_est"]]
        .drop_duplicates()
        .rename(columns={"amount_usdc_est": "label_amount_usdc_est"})
    )
    assert (
        0
        < result["trade"]["same_block_support"]
        == len(rows[rows.split == "test"].merge(theirs)) / result["trade"]["rows"]
    )
    assert result["belief"]["splits"]["test"]["amount"]["median"] > 0
