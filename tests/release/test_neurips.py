import json
from collections import Counter
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.card import Card
from behaviorkit.files.documents import objects_in
from behaviorkit.metadata import croissant, describe, statements
from behaviorkit.metadata.readme import loadable
from behaviorkit.polymarket.schema import BENCHMARK
from behaviorkit.release import sample
from behaviorkit.release.plan import repo_url
from behaviorkit.release.readback import CroissantReader
from behaviorkit.release.stage import stage
from tests.trees import hashes

SUPPORT = "dataset/Belief/support_set/data.parquet"


def absolute(folder):
    """The tree with the URLs that a release has."""
    describe.describe(open_dataset(folder), repo_url=repo_url("lab/bench"))
    return folder


def load(path):
    return json.loads(path.read_text())


@pytest.fixture
def steps(cli):
    def run(*arguments):
        ran = cli("neurips", "check", *arguments, "--json")
        report = json.loads(ran.out)
        assert ran.code == (not report["ok"])
        return {one["name"]: f"{one['status']} {' '.join(one['notes'])}" for one in report["steps"]}

    return run


def not_passed(steps):
    return {name: text.split()[0] for name, text in steps.items() if not text.startswith("passed")}


def test_a_release_passes_and_a_tree_with_relative_urls_does_not(cli, steps, described):
    assert not_passed(steps(described)) == {"urls": "failed"}
    ran = cli("neurips", "check", absolute(described))
    assert (
        ran.code == 0 and "5 of 5 RecordSets gave a record" in ran.out and "0 of 7 steps failed, 0 skipped" in ran.out
    )


@pytest.mark.parametrize(
    ("change", "step", "words"),
    [
        ({"recordSet": []}, "records", "failed No RecordSet"),
        ({"rai:dataBiases": [" "]}, "rai", "failed Missing or empty: rai:dataBiases"),
        ({"rai:hasSyntheticData": "false"}, "rai", "not a boolean"),
        ({"license": ""}, "license", "failed"),
        ({"license": "unknown"}, "license", "failed"),
        ({"license": {"@type": "sc:CreativeWork", "name": "unknown"}}, "license", "failed"),
        ({"license": "https://choosealicense.com/licenses/other/"}, "license", "failed"),
        ({"prov:wasDerivedFrom": {"@type": "sc:Dataset", "name": "x"}}, "schema", "Type it prov:Entity"),
        ({"@context": {k: v for k, v in croissant.CONTEXT.items() if k != "prov"}}, "rai", 'lacks "prov"'),
        ({"@context": "https://schema.org/"}, "schema", "failed @context is not written out"),
        ({"distribution": 7}, "schema", "failed mlcroissant refuses"),
    ],
)
def test_each_fault_fails_its_step(steps, described, change, step, words):
    path = absolute(described) / "croissant.json"
    path.write_text(json.dumps(load(path) | change))
    found = steps(path)[step]
    assert found.startswith("failed") and words in found


def test_what_cannot_be_read_offline_is_skipped_and_what_is_wrong_fails(cli, steps, described, tmp_path):
    document = load(absolute(described) / "croissant.json")
    document["distribution"][0]["contentSize"] = "4.5 GB"
    (tmp_path / "alone.json").write_text(json.dumps(document))
    assert not_passed(steps(tmp_path / "alone.json")) == {"size": "warning", "records": "skipped"}

    pq.write_table(pq.read_table(described / SUPPORT).slice(1), described / SUPPORT)
    assert "failed mlcroissant cannot read the RecordSet belief-support_train: Hash" in steps(described)["records"]
    (tmp_path / "alone.json").write_text("{")
    assert set(not_passed(steps(tmp_path / "alone.json")).values()) == {"failed", "skipped"}
    assert "no such file" in cli("neurips", "check", tmp_path / "none.json").err


def test_online_reads_by_url_and_past_the_cache(hub, steps, described):
    repo = hub.seed("lab/bench", absolute(described))
    repo.tags["v0.1.0"] = repo.sha()
    assert not not_passed(steps(described, "--online")) and SUPPORT in hub.fetched()
    hub.fail("resolve", 404, file=SUPPORT)
    assert (
        "failed mlcroissant cannot read the RecordSet belief-support_train: 404"
        in steps(described, "--online")["records"]
    )


def like_the_hubs(document):
    """Neither prefix in the context, no statements, no licence, and a branch that moves."""
    context = {term: value for term, value in document["@context"].items() if term not in ("rai", "prov")}
    repo = {"@type": "cr:FileObject", "@id": "repo", "encodingFormat": "git+https", "sha256": "not a hash"}
    repo["contentUrl"] = "https://hub.example/datasets/lab/bench/tree/refs%2Fconvert%2Fparquet"
    files = {"@type": "cr:FileSet", "@id": "files", "containedIn": {"@id": "repo"}, "includes": "default/*/*.parquet"}
    field = {"@type": "cr:Field", "@id": "default/wallet", "dataType": "sc:Text"}
    field["source"] = {"fileSet": {"@id": "files"}, "extract": {"column": "wallet"}}
    return {
        "@context": context,
        "@type": "sc:Dataset",
        "conformsTo": document["conformsTo"],
        "name": "bench",
        "distribution": [repo, files | {"encodingFormat": "application/x-parquet"}],
        "recordSet": [{"@type": "cr:RecordSet", "@id": "default", "field": [field]}],
    }


def test_merged_statements_are_parsed_from_a_file_or_a_repo(cli, hub, steps, described, tmp_path):
    ours = load(described / "croissant.json")
    hubs = hub.seed("lab/bench", described).croissant = like_the_hubs(ours)
    (tmp_path / "hub.json").write_text(json.dumps(hubs))
    by_hand = hubs | {"rai:dataBiases": ours["rai:dataBiases"]}
    assert not CroissantReader(by_hand).dataset.metadata.data_biases

    for source in ("lab/bench", tmp_path / "hub.json"):
        assert cli("neurips", "merge", source, "--data", described, "--out", tmp_path / "merged.json").code == 0
        merged = load(tmp_path / "merged.json")
        assert all(merged[key] == ours[key] for key in (*statements.REQUIRED, "license"))
        assert merged["recordSet"] == hubs["recordSet"] and merged["name"] == "bench"
    assert CroissantReader(merged).dataset.metadata.data_biases == ours["rai:dataBiases"]
    assert not_passed(steps(tmp_path / "merged.json")) == {"urls": "warning", "size": "skipped", "records": "skipped"}


def test_merge_refuses_what_it_cannot_use_or_must_not_replace(cli, hub, described, theirs, tmp_path):
    hub.seed("lab/bench", described).croissant = like_the_hubs(load(described / "croissant.json"))
    before = hashes(described)
    for source, data, out, words in [
        ("lab/bench", theirs, tmp_path / "m.json", "does not state rai:dataUseCases"),
        ("lab/none", described, tmp_path / "m.json", "Check the name"),
        ("saved/hub.json", described, tmp_path / "m.json", "no such file"),
        (described / "metadata/build.json", described, tmp_path / "m.json", "not Croissant"),
        ("lab/bench", described, described / "croissant.json", "--out"),
        ("lab/bench", described, described / "README.md", "--out"),
    ]:
        ran = cli("neurips", "merge", source, "--data", data, "--out", out)
        assert ran.code == 1 and words in ran.err
    assert hashes(described) == before and not (tmp_path / "m.json").exists()


def test_a_sample_has_whole_wallets_and_is_a_sound_tree(cli, simulated_tree, tmp_path):
    out = tmp_path / "sample"
    assert cli("neurips", "sample", simulated_tree, "--out", out, "--wallets", 3).code == 0
    report = json.loads(cli("check", out, "--json").out)
    assert not report["findings"] and not report["skipped"]
    trades = pq.read_table(out / "dataset/Trade/source/trades.parquet")
    wallets = {*trades["wallet"].to_pylist(), *pq.read_table(out / SUPPORT)["wallet"].to_pylist()}
    assert 3 < len(wallets) < 20
    for config in BENCHMARK.configs:
        for path in map(config.path, config.stems):
            whole = pq.read_table(simulated_tree / path)
            by_wallet = "wallet" in whole.schema.names
            wanted = pc.field("wallet").isin(wallets) if by_wallet else pc.field("trade_id").isin(trades["trade_id"])
            assert pq.read_table(out / path) == whole.filter(wanted)
    assert "sample for reviewers" in load(out / "croissant.json")["description"]
    assert len(load_dataset(str(out), "trade-direct", split="test")) > 0


def test_a_sample_of_a_published_tree_says_so_and_depends_only_on_its_seed(theirs, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        drawn = sample.sample(open_dataset(theirs), tmp_path / name, 2, seed)
    assert hashes(tmp_path / "a") == hashes(tmp_path / "b")
    assert load(tmp_path / "a/metadata/manifest.json") != load(tmp_path / "c/metadata/manifest.json")
    assert [one.name for one in loadable(drawn.dataset)] == ["belief-direct", "trade-direct"]
    assert all(
        "sample for reviewers" in (tmp_path / "a" / path).read_text() for path in ("README.md", "croissant.json")
    )


def test_heavy_wallets_are_drawn_last(undescribed, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "LARGE_UNIT", 6)
    sample.sample(open_dataset(undescribed), tmp_path / "out", 5)
    rows = Counter(pq.read_table(tmp_path / "out" / SUPPORT)["wallet"].to_pylist())
    assert len(rows) == 5 and max(rows.values()) <= 6


CREDITS = """
Load Salesforce/BehaviorBench. By Test Fixtureson of Hidden-Institute; see [the paper](https://arxiv.org/abs/2606.02798),
[![code](https://badges.example/b.svg)](https://github.com/fx/bench) and <https://fixture.example/bench>.
The rows come from [Polymarket](https://polymarket.com). <!-- ask Insider -->

## Authors

Nobody Else

## Limits

Some.

```bibtex
@article{x, author = {Fixtureson, Test and others}, year = {2026}}
```
"""


def test_the_anonymous_variant_names_nobody_and_still_passes(cli, steps, theirs, tmp_path):
    readme = theirs / "README.md"
    readme.write_text(readme.read_text().replace("## Citation", CREDITS + "\n## Citation"))
    assert "has not been described" in cli("neurips", "anonymous", theirs, "--out", tmp_path / "blind").err
    stage(open_dataset(theirs), tree := tmp_path / "staged")
    before = hashes(absolute(tree))
    arguments = ["neurips", "anonymous", tree, "--out", out := tmp_path / "blind", "--redact", "Hidden Institute"]
    assert "names the dataset's makers" in cli(*arguments, "--repo", "fixture-lab/bench").err
    ran = cli(*arguments, "--repo", "anon-1/bench")
    assert ran.code == 0 and hashes(tree) == before
    assert "https://polymarket.com" in ran.out and "metadata/release.yaml" in ran.err

    text = (out / "README.md").read_text()
    both = (text + (out / "croissant.json").read_text()).lower()
    telling = [
        "fixture lab",
        "fixture.example",
        "fixtureson",
        "salesforce",
        "2606.02798",
        "github",
        "hidden",
        "insider",
    ]
    assert not [word for word in [*telling, "nobody else", "lab/bench", "bibtex"] if word in both]
    assert "Load anon-1/bench." in text and "## Limits\n\nSome." in text and "(https://polymarket.com)" in text
    assert Card(text).keys == Card((tree / "README.md").read_text()).keys
    (tree / "croissant.json").write_bytes((out / "croissant.json").read_bytes())
    assert not_passed(steps(tree)) == {"urls": "warning"}


@pytest.mark.parametrize(
    ("case", "failed", "words", "record"),
    [
        ("nested_subfield", {}, "", ["coot", "north"]),
        ("fileset_alone", {"urls": "failed"}, "Relative URLs: rows.", ["coot", 4]),
        ("field_without_source", {"schema": "failed"}, "reads as null: birds/count.", ["coot", None]),
    ],
)
def test_other_peoples_croissant_files(steps, case, failed, words, record):
    file = Path(__file__).parents[1] / "cases/croissant" / case / "croissant.json"
    found = steps(file)
    assert not_passed(found) == failed and words in " ".join(found.values()) and "1 of 1 RecordSets" in found["records"]
    local = {one["@id"]: file.with_name(one["name"]) for one in load(file)["distribution"]}
    first = CroissantReader(load(file), file).first_record("birds", local)
    leaves = [value for node in objects_in(first) for value in node.values() if not isinstance(value, dict)]
    assert [value.decode() if isinstance(value, bytes) else value for value in leaves] == record


def test_it_warns_when_the_online_checker_is_likely_to_run_out_of_memory(steps, described):
    path = absolute(described) / "croissant.json"
    document = load(path)
    document["distribution"][0]["contentSize"] = "900 MB"
    path.write_text(json.dumps(document))
    size = steps(path)["size"]
    assert size.startswith("warning") and "memory" in size and "neurips sample" in size and "reviewers need" not in size
