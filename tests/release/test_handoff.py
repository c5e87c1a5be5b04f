"""`behaviorbench release` and the Salesforce script, from a source tree to users' clients, against the stand-in Hub."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import mlcroissant
import pytest
import typer
from datasets import load_dataset

import behaviorbench
from behaviorkit.catalog import open_dataset
from behaviorkit.cli.main import app
from tests.hub_api import READER, WRITER
from tests.respan.samples import published_rows, write_published
from tests.trees import hashes, table

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/prepare_salesforce_release.py"
GUIDE = ROOT / "docs/SALESFORCE_MIGRATION.md"
OFFICIAL, TEMPORARY = "Salesforce/BehaviorBench", "temporary/BehaviorBench"
MANIFOLD = {"dataset/manifold/bets.jsonl": b'{"bet": 1}\n', "benchmark/Belief/Manifold/test.parquet": b"PAR1"}
EARLIER = {"README.md": b"# Soon\n", "behaviorbench.py": b"", **MANIFOLD}


@pytest.fixture
def small(published_tree, tmp_path):
    """The publishers' shape with a single config, which stages quickly."""
    shutil.copytree(published_tree, tmp_path / "small", ignore=shutil.ignore_patterns("dataset", "benchmark"))
    shutil.copytree(published_tree / "benchmark/Belief/direct", tmp_path / "small/benchmark/Belief/direct")
    return tmp_path / "small"


@pytest.fixture
def official(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.login()
    return hub.seed(OFFICIAL, files=EARLIER)


def test_the_whole_handoff(hub, official, published_tree, cli):
    temporary = hub.seed(TEMPORARY, published_tree, MANIFOLD, private=True)
    source, earlier = temporary.files(), official.sha()

    ran = cli("release", "--source", TEMPORARY, "--push", "--yes")
    assert ran.code == 0, ran.err
    for said in (
        "dataset/manifold/, benchmark/Belief/Manifold/ (no part",
        "delete  dataset/manifold/bets.jsonl",
        "delete  behaviorbench.py",
    ):
        assert said in ran.out
    assert f"restore commit {earlier}" in ran.out
    assert WRITER not in ran.out + ran.err
    assert not hub.fetched() & MANIFOLD.keys()
    assert (temporary.files(), official.history[1:]) == (source, [earlier, official.tags["v1.0.0"]])
    files = official.files()
    assert not any("manifold" in path.lower() or path.endswith(".py") for path in files)
    data = [path for path in source.keys() - MANIFOLD.keys() if path.startswith(("dataset/", "benchmark/"))]
    assert all(files[path] == source[path] for path in data)

    hub.login("")
    hub.fresh_caches()
    tree = open_dataset(published_tree)
    for config in ("belief-direct", "trade-direct"):
        expected = table(published_tree, config, "test").to_pylist()
        assert load_dataset(OFFICIAL, config)["test"].to_list() == expected
        assert behaviorbench.load(config, "test", revision="v1.0.0").to_list() == expected

    document = httpx.get(f"{hub.url}/datasets/{OFFICIAL}/resolve/v1.0.0/croissant.json").json()
    assert all(
        file["contentUrl"].startswith(f"{hub.url}/datasets/{OFFICIAL}/resolve/v1.0.0/")
        for file in document["distribution"]
    )
    verified = f"{len(files) - 1} hashes, {len(tree.configs)} configs, {len(document['recordSet'])} Record"
    assert verified in ran.out
    records = mlcroissant.Dataset(jsonld=document).records("trade-direct_test")
    assert [row["trade-direct_test/sample_id"].decode() for row in records] == [row["sample_id"] for row in expected]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_repo_in_the_publishers_shape_loads_before_any_release(hub, published_tree, streaming):
    hub.seed(TEMPORARY, published_tree, MANIFOLD)
    for config in ("belief-direct", "trade-direct"):
        rows = list(behaviorbench.load(config, "test", TEMPORARY, streaming=streaming))
        assert rows == behaviorbench.load(config, "test", published_tree).to_list()
        assert rows[0]["cohort"] == "007"
    assert hub.fetched() == {"benchmark/Belief/direct/test.jsonl.gz", "benchmark/Trade/direct/test.parquet"}


@pytest.mark.usefixtures("without_reading_back")
def test_a_release_in_place_repeats_without_change_and_rolls_back(hub, official, small, cli, monkeypatch):
    repo = hub.seed(OFFICIAL, small, MANIFOLD)
    before, earlier = repo.files(), repo.sha()
    assert cli("release", "--source", OFFICIAL, "--push", "--yes").code == 0
    released = repo.sha()
    assert cli("check", OFFICIAL).code == 0

    again = cli("release", "--source", OFFICIAL, "--out", "elsewhere", "--push")
    assert (again.code, repo.sha()) == (0, released), again.err
    assert "0 added, 0 changed, 0 deleted" in again.out
    assert "already held v1.0.0" in again.out

    Path("rollback.py").write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    monkeypatch.setattr(sys, "argv", ["rollback.py", OFFICIAL, earlier])
    runpy.run_path("rollback.py")
    assert (repo.files(), repo.tags, repo.history[-2]) == (before, {"v1.0.0": released}, released)


@pytest.mark.usefixtures("without_reading_back")
def test_an_edit_made_while_the_target_itself_is_staged_is_not_undone(hub, official, small, cli):
    repo = hub.seed(OFFICIAL, small)

    def edit(request):
        repo.change({"CHANGELOG.md": b"A colleague's entry."})

    hub.fail("resolve", edit, times=1)
    ran = cli("release", "--source", OFFICIAL, "--push", "--yes")
    assert (ran.code, repo.files()["CHANGELOG.md"]) == (1, b"A colleague's entry.")
    assert "changed while it was being staged" in ran.err


def test_a_pull_request_is_finished_by_the_command_that_it_prints(hub, official, small, cli):
    hub.login(READER)
    ran = cli("release", "--source", small, "--push", "--create-pr", "--yes")
    assert (ran.code, len(official.history), official.tags) == (0, 2, {}), ran.err
    assert "/discussions/1" in ran.out

    official.merge(1)
    hub.login()
    shutil.rmtree("dist")
    finished = cli(*ran.out.splitlines()[-1].split()[1:], "--yes")
    assert (finished.code, official.tags) == (0, {"v1.0.0": official.history[2]}), finished.err
    assert "RecordSets by their public URLs" in finished.out


def test_the_respan_benchmark_goes_to_its_own_repo_the_same_way(hub, official, cli, tmp_path):
    repo = hub.seed("respanai/behavior-benchmark", write_published(tmp_path / "respan", published_rows(traces=6)))
    core = repo.files()["core.parquet"]
    ran = cli("release", "--source", repo.id, "--push", "--yes")
    assert (ran.code, repo.files("v1.0.0")["core.parquet"], len(official.commits)) == (0, core, 2), ran.err
    assert set(load_dataset(repo.id)) == {"core", "multilingual"}


@pytest.mark.usefixtures("without_reading_back")
def test_a_killed_push_leaves_main_alone_and_resumes(hub, official, small, cli):
    before, killed = official.files(), threading.Event()

    def kill(request):
        child.kill()
        killed.set()
        return "drop"

    hub.fail("upload", kill, skip=2)
    arguments = ["--source", small, "--out", "staged", "--push", "--yes"]
    with subprocess.Popen([sys.executable, SCRIPT, *arguments], env=hub.environment()) as child:
        assert child.wait(120) != 0
    assert killed.is_set()
    assert (official.files(), official.tags, len(hub.uploaded())) == (before, {}, 2)

    hub.faults.clear()
    assert cli("release", *arguments).code == 0
    large = [file.sha256 for file in official.tree("v1.0.0").values() if file.lfs]
    assert sorted(hub.uploaded()) == sorted(large)
    assert (len(official.history), list(official.branches)) == (3, ["main"])


@pytest.mark.parametrize(("answer", "code"), [(None, 1), ("\n", 1), ("y\n", 0)])
@pytest.mark.usefixtures("without_reading_back")
def test_it_shows_the_plan_and_pushes_only_on_a_yes(official, small, cli, monkeypatch, tmp_path, answer, code):
    (tmp_path / "typed").write_text("y\n" if answer is None else answer)
    with (tmp_path / "typed").open() as typed:
        monkeypatch.setattr(typed, "isatty", lambda: answer is not None, raising=False)
        monkeypatch.setattr(sys, "stdin", typed)
        ran = cli("release", "--source", small, "--push")
    assert re.search(r"\d+ added, 1 changed, 3 deleted, 0 unchanged: \d+ files \([\d.]+ [kM]B\) to send", ran.out)
    assert (ran.code, len(official.commits) > 2) == (code, code == 0)
    assert ("Pass --yes" in ran.err) == (answer is None)


@pytest.mark.usefixtures("without_reading_back")
def test_a_refused_plan_is_shown_and_not_sent(official, small, cli):
    official.change({"benchmark/Belief/direct/test.jsonl.gz": b"other rows"})
    ran = cli("release", "--source", small, "--push", "--yes")
    assert (ran.code, len(official.commits)) == (1, 3)
    assert "change  benchmark/Belief/direct/test.jsonl.gz" in ran.out
    assert "--allow-new-data" in ran.err
    assert cli("release", "--source", small, "--push", "--yes", "--allow-new-data").code == 0


def test_a_new_private_repo_is_verified_as_far_as_it_can_be(hub, official, small, cli):
    ran = cli("release", "--source", small, "--repo", "me/rehearsal", "--push", "--private", "--yes")
    assert (ran.code, hub.repo("me/rehearsal").private) == (0, True)
    assert "(private, to be created)" in ran.out
    assert "Croissant's URLs were not tried" in ran.err


def test_a_tree_that_fails_the_gate_is_not_pushed(official, small, cli):
    (small / "docs/schema_belief.md").unlink()
    (small / "docs/notes.md").write_text("token: " + "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3o")
    ran = cli("release", "--source", small, "--push", "--yes")
    assert (ran.code, len(official.commits)) == (1, 2)
    assert "docs/notes.md" in ran.out
    assert "did not pass its checks" in ran.err


def test_what_needs_no_staging_is_refused_before_it(hub, official, small, simulated_tree, cli):
    for repo in (OFFICIAL, OFFICIAL.lower()):
        ran = cli("release", "--source", simulated_tree, "--repo", repo, "--push", "--yes", "--allow-new-data")
        assert (ran.code, hub.requests) == (1, [])
        assert "simulated" in ran.err
    for repo in ("BehaviorBench", "", "https://huggingface.co/datasets/a/b"):
        assert "not a Hub repo id" in cli("release", "--source", small, "--repo", repo, "--push").err
    hub.login(READER)
    assert "no write access" in cli("release", "--source", small, "--push").err
    assert [cli("release", "--source", small, flag).code for flag in ("--create-pr", "--private")] == [2, 2]
    assert not Path("dist").exists()


def test_a_cached_part_of_an_unreachable_source_is_not_released(hub, official, small, cli):
    hub.seed(TEMPORARY, small)
    behaviorbench.load("belief-direct", "test", TEMPORARY)
    hub.offline()
    ran = cli("release", "--source", TEMPORARY)
    assert (ran.code, Path("dist/BehaviorBench").exists()) == (1, False)
    assert "offline" in ran.err.lower()


@pytest.mark.usefixtures("without_reading_back")
def test_without_push_it_is_offline_and_says_what_would_happen(hub, official, small, cli):
    for path, data in MANIFOLD.items():
        (small / path).parent.mkdir(parents=True)
        (small / path).write_bytes(data)
    before = hashes(small)
    ran = cli("release", "--source", small)
    assert (ran.code, hub.requests, hashes(small)) == (0, [], before)
    assert "Left out: dataset/manifold/, benchmark/Belief/Manifold/ (no part of BehaviorBench)" in ran.out
    assert f"would send at most {len(hashes(Path('dist/BehaviorBench')))} files" in ran.out
    assert "refused" not in ran.out


@pytest.mark.usefixtures("without_reading_back")  # the test of the README reads the sample back
def test_the_script_stages_the_bundled_sample_from_any_folder(hub, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), "--out", "staged"])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(SCRIPT), run_name="__main__")
    said = capsys.readouterr().out
    assert (stopped.value.code, hub.requests) == (0, []), said
    assert f"A push to {OFFICIAL} would send" in said
    assert "A push would be refused. The rows are simulated" in said
    assert json.loads(Path("staged/metadata/build.json").read_text())["origin"] == "simulated"
    assert not list(Path("staged").rglob("*.py"))


def test_the_scripts_default_output_is_git_ignored():
    out = runpy.run_path(str(SCRIPT))["DEFAULTS"]["--out"]
    assert f"/{out.relative_to(ROOT).parts[0]}/" in (ROOT / ".gitignore").read_text().splitlines()


def test_the_script_says_how_to_install_the_project(tmp_path):
    ran = subprocess.run([sys.executable, "-I", "-S", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1
    assert re.fullmatch(r"error: this Python has no behaviorkit\. .* -m pip install .*\n", ran.stderr)


def test_the_guide_has_every_option():
    options = [name for one in typer.main.get_command(app).commands["release"].params for name in one.opts]
    assert len(options) == 13
    assert all(f"`{option}" in GUIDE.read_text() for option in options)
