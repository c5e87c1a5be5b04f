"""What a market is called, its event and its outcomes, from whatever the input says."""

import pytest

from behaviorkit.base.errors import InputError
from tests import histories as h


def names(read):
    return [(one["outcome0"], one["outcome1"], one["named"]) for one in read.markets]


@pytest.mark.parametrize(
    ("outcomes", "traded", "wanted"),
    [
        (("Yes", "No"), 1, ("Yes", "No", True)),
        (("Up", "Down"), 0, ("Up", "Down", True)),
        (("Over", "Under"), 1, ("Over", "Under", True)),
        (("Oilers", "Kings"), 1, ("Not Kings", "Kings", False)),
    ],
)
def test_only_the_usual_pairs_are_completed(tmp_path, outcomes, traded, wanted):
    one = h.fill(0, market=h.market(1, outcomes), outcome=traded)
    path = h.write(tmp_path / "a.json", [h.api_trades(one)])
    read = h.read(path)
    assert names(read) == [wanted]
    assert any("no known name" in text for text in read.inputs.warnings) != wanted[2]
    assert names(h.read(path, markets=[h.write(tmp_path / "m.json", [h.gamma(one.market)])])) == [(*outcomes, True)]


def test_gammas_stray_spaces_and_absent_fields(tmp_path):
    row = h.gamma(h.market(1, (" Trump", "Harris ")))
    del row["clobTokenIds"], row["events"]
    read = h.read(h.write(tmp_path / "a.csv", [h.poly_data(h.fill(0))]), markets=[h.write(tmp_path / "m.json", [row])])
    assert names(read) == [("Trump", "Harris", True)]
    assert read.markets[0]["event_slug"] == "cafe-1"
    assert "retrieval narrows" in read.inputs.warnings[0]


def test_a_market_in_no_file_falls_back_on_its_slug_and_yes_and_no(tmp_path):
    read = h.read(h.write(tmp_path / "a.csv", [h.poly_data(h.fill(0)) | {"market_slug": "a-slug"}]))
    assert list(read.markets[0].values()) == [0, "500001", "a-slug", "a-slug", "Yes", "No", True]
    assert "1 of 1 markets (500001) have no question" in read.inputs.warnings[0]


def test_several_kinds_of_id_become_gammas(tmp_path):
    fills = [h.fill(number, wallet=h.address(1)) for number in range(8)]
    for number, row in enumerate((h.api_trades, h.poly_data, h.goldsky, h.website)):
        h.write(tmp_path / f"{number}.csv", map(row, fills[number:]))
    h.write(tmp_path / "markets.json", map(h.gamma, h.markets_of(fills)))
    assert h.read(tmp_path, wallet=h.address(1)).fills == h.expected(fills)


def test_api_rows_name_the_tokens_of_other_files(tmp_path):
    fills = [h.fill(0), h.fill(4)]
    h.write(tmp_path / "a.json", [h.api_trades(fills[0])])
    h.write(tmp_path / "b.csv", map(h.goldsky, fills))
    assert h.read(tmp_path).fills == h.expected(fills, market_id="condition")


def test_unknown_tokens_are_counted_or_refused(tmp_path):
    path = h.write(tmp_path / "a.csv", map(h.goldsky, [h.fill(0), h.fill(1)]))
    with pytest.raises(InputError, match="name only tokens: pass --markets"):
        h.read(path)
    read = h.read(path, markets=[h.write(tmp_path / "m.json", [h.gamma(h.market(1))])])
    assert read.dropped == {"token in no markets file": 1}
    assert "no markets file has their tokens" in read.inputs.warnings[0]


def test_a_third_outcome_is_counted(tmp_path):
    rows = [h.website(h.fill(0)) | {"tokenName": name} for name in ("A", "B", "C")]
    assert h.read(h.write(tmp_path / "a.csv", rows), wallet="me").dropped == {"outcome is not one of a market's two": 1}


def test_files_that_disagree_give_one_answer_in_any_order(tmp_path):
    path = h.write(tmp_path / "fills.csv", [h.poly_data(h.fill(0))])
    rows = [h.gamma(h.market(1, question="One?")) | {"events": []}, h.gamma(h.market(1, question="Two?"))]
    reads = [
        h.read(path, markets=[h.write(tmp_path / f"{at}.json", [row]) for at, row in enumerate(order)]).markets
        for order in (rows, rows[::-1])
    ]
    assert reads[0] == reads[1] and reads[0][0]["event_slug"] == "cafes"


def test_fills_and_markets_in_each_others_place(tmp_path):
    fills = h.write(tmp_path / "a.csv", [h.poly_data(h.fill(0))])
    with pytest.raises(InputError, match="holds fills"):
        h.read(fills, markets=[fills])
    with pytest.raises(InputError, match="holds markets, but no fills"):
        h.read(h.write(tmp_path / "m.json", [h.gamma(h.market(1))]))
