import hashlib
import json
import random

import mlcroissant
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.tree import Tree
from behaviorkit.files.documents import objects_in
from behaviorkit.metadata import statements
from behaviorkit.polymarket.schema import BENCHMARK
from behaviorkit.release.readback import CroissantReader
from behaviorkit.release.sample import sample
from behaviorkit.release.stage import stage
from tests.trees import describe, put


def plain(value):
    """A record of mlcroissant's as Arrow would give it: text not bytes, and keys without their parents."""
    if isinstance(value, dict):
        return {key.rpartition("/")[2]: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def read(folder):
    """The document, and a function from a RecordSet's id to all of its records."""
    document = json.loads((folder / "croissant.json").read_text())
    reader = CroissantReader(document)
    assert not reader.warnings and not reader.dataset.metadata.ctx.issues.warnings
    reader.dataset.metadata.ctx.mapping.update({one["@id"]: folder / one["name"] for one in document["distribution"]})
    return document, lambda name: [plain(record) for record in reader.dataset.records(name)]


def assert_records_equal_arrow(folder):
    document, records = read(folder)
    paths = {one["@id"]: one["name"] for one in document["distribution"]}
    compared = []
    for one in document["recordSet"]:
        if "data" in one:
            assert records(one["@id"]) == plain(one["data"])
            continue
        path = paths[next(node["fileObject"]["@id"] for node in objects_in(one) if "fileObject" in node)]
        assert records(one["@id"]) == pq.read_table(folder / path).to_pylist(), one["@id"]
        compared.append(path)
    assert sorted(compared) == [path for path in Tree(folder).paths() if path.endswith(".parquet")]


def test_every_record_of_every_record_set_equals_arrows(simulated_tree, tmp_path):
    """On a few wallets of every table, as mlcroissant reads only some thousand records a second."""
    drawn = sample(open_dataset(simulated_tree), tmp_path / "few", 2)
    assert len(drawn.dataset.places) == sum(len(config.stems) for config in BENCHMARK.configs)
    assert_records_equal_arrow(tmp_path / "few")


def test_so_do_those_of_a_tree_that_we_did_not_build(theirs, tmp_path):
    stage(open_dataset(theirs), tmp_path / "out")
    assert_records_equal_arrow(tmp_path / "out")


def test_it_states_hashes_keys_splits_values_and_the_rai_keys(simulated_tree):
    document = json.loads((simulated_tree / "croissant.json").read_text())
    assert document["conformsTo"] == ["http://mlcommons.org/croissant/1.1", "http://mlcommons.org/croissant/RAI/1.0"]
    assert (
        document["creator"] == [{"@type": "sc:Organization", "name": "The behaviorbench project"}] and document["url"]
    )
    assert set(statements.REQUIRED) <= set(document)
    for file in document["distribution"]:
        data = (simulated_tree / file["contentUrl"]).read_bytes()
        assert (file["sha256"], file["contentSize"]) == (hashlib.sha256(data).hexdigest(), f"{len(data)} B")
    fields = {node["@id"]: node for node in objects_in(document) if node.get("@type") == "cr:Field"}
    assert all(field["description"] and ("dataType" in field or "subField" in field) for field in fields.values())
    sets = {one["@id"]: one for one in document["recordSet"]}
    assert all(one["key"] and all(key["@id"] in fields for key in one["key"]) for one in sets.values())
    assert fields["trade-direct_test/split"]["references"] == {"field": {"@id": "split_values/name"}}
    assert sets["split_values"]["data"][2] == {"split_values/name": "test"} and "cr:Split" not in json.dumps(document)
    directions = fields["trade-direct_test/label_direction"]["references"]["field"]["@id"]
    assert [row[directions] for row in sets[directions.split("/")[0]]["data"]] == ["increase", "decrease", "close"]


def only_table(folder, rows):
    path = folder / "train.parquet"
    pq.write_table(rows, path)
    put(folder, {"metadata/release.yaml": "citation: None.\nlicense: mit\n"})
    describe(folder)
    document, records = read(folder)
    return document["recordSet"][0], records("default_train")


def test_deep_nesting_is_described_in_a_form_that_reads_and_says_so(tmp_path):
    calls = [{"name": "a", "n": 1}, {"name": "b", "n": 2}]
    message = {"role": "user", "usage": {"tokens": 3}, "calls": calls}
    bare = {"role": "tool", "usage": None, "calls": None}
    rows = pa.Table.from_pylist([{"input": [message, bare], "output": message}, {"input": [], "output": bare}])
    rows = rows.append_column("pairs", pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())))
    record_set, records = only_table(tmp_path, rows)
    assert records == [
        {
            "input": [{"role": "user", "usage.tokens": 3}, {"role": "tool", "usage.tokens": None}],
            "output": {"role": "user", "usage.tokens": 3, "calls.name": ["a", "b"], "calls.n": [1, 2]},
        },
        {"input": [], "output": {"role": "tool", "usage.tokens": None, "calls.name": None, "calls.n": None}},
    ]
    assert "cannot read, and Arrow can: calls (list of struct of {name, n}" in record_set["field"][0]["description"]
    assert "listed flat" in record_set["field"][1]["description"] and "pairs" in record_set["description"]


def test_odd_names_undeclared_values_and_other_types_keep_their_values(tmp_path):
    columns = {
        "side": ["BUY", None, "sell"],
        "price": ["007", "1e3", ""],
        "a b": [1, 2, 3],
        "a_b": [4, 5, 6],
        "index": [7, 8, 9],
        "é/..": [{"it's": True}] * 3,
    }
    record_set, records = only_table(tmp_path, pa.table(columns))
    values = [[*list(record.values())[:-1], *list(record.values())[-1].values()] for record in records]
    assert values == [["BUY", "007", 1, 4, 7, True], [None, "1e3", 2, 5, 8, True], ["sell", "", 3, 6, 9, True]]
    assert [field["name"] for field in record_set["field"]] == list(columns)


@pytest.mark.parametrize("seed", range(3))
def test_random_columns_read_back_as_arrow_reads_them(tmp_path, seed):
    rng = random.Random(seed)
    leaves = [
        lambda: rng.choice(["007", "", "null", "2024-11-05", "é\n"]),
        lambda: rng.randint(-(2**40), 2**40),
        rng.random,
        lambda: rng.random() < 0.5,
    ]

    def leaf():
        make = rng.choice(leaves)
        return lambda: make() if rng.random() < 0.8 else None

    def listed(make):
        return lambda: [make() for _ in range(rng.randrange(3))]

    def struct():
        fields = {"x": leaf(), "y": leaf(), "z": listed(rng.choice(leaves))}
        return lambda: {name: make() for name, make in fields.items()}

    makers = [leaf(), leaf(), listed(leaves[0]), listed(listed(leaves[1])), struct(), listed(struct())]
    rows = pa.table({f"c{index}": [make() for _ in range(30)] for index, make in enumerate(makers)})
    assert only_table(tmp_path, rows)[1] == rows.to_pylist()


@pytest.mark.parametrize(
    ("stated", "written"),
    [
        ("license: mit", "https://spdx.org/licenses/MIT.html"),
        ("license: odbl", {"@type": "sc:CreativeWork", "name": "odbl"}),
        ("license: other\nlicense_name: ours\nlicense_link: LICENSE", {"@type": "sc:CreativeWork", "name": "ours"}),
        ("license: other\nlicense_link: https://example.org/terms", "https://example.org/terms"),
    ],
)
def test_a_licence_is_a_url_or_a_creative_work(tmp_path, stated, written):
    describe(put(tmp_path, {"README.md": f"---\n{stated}\n---\n", "test.parquet": {"a": [1]}}))
    assert json.loads((tmp_path / "croissant.json").read_text())["license"] == written
    assert mlcroissant.Dataset(tmp_path / "croissant.json").metadata.license
