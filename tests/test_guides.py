"""The commands in the README and in the guides, run as they are written, against local stand-ins."""

import os
import re
import runpy
import shlex
import shutil
import sys
from glob import glob
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from behaviorkit.cli.main import main
from tests import histories as h
from tests.chat_server import chat_server
from tests.polymarket_server import polymarket_server
from tests.score.test_logprobs import completion
from tests.test_project import ROOT, SAMPLE, run

BLOCK = re.compile(r"(?:[Ss]ave this as `([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)
SETTING_UP = re.compile(r"pip install|^make ", re.M)
"""Blocks that are not run: installing has a test of its own, and `make test` would run this file again."""


def in_this_process(line):
    """Run a line of a guide without the seconds that a new Python needs for its imports. False if it needs a shell."""
    program, *arguments = shlex.split(line, comments=True) or [""]
    if program not in ("behaviorbench", "python") or {"|", ">", ">>", "&&"} & set(arguments):
        return False
    arguments = [path for word in arguments for path in (sorted(glob(word)) if "*" in word else []) or [word]]
    with patch.object(sys, "argv", arguments), pytest.raises(SystemExit) as stopped:
        main(arguments) if program == "behaviorbench" else runpy.run_path(arguments[0], run_name="__main__")
        sys.exit()
    assert not stopped.value.code, line
    return True


@pytest.fixture
def follow(hub, tmp_path, capsys, monkeypatch):
    """Run a part of a page in a folder. A block that the page says to save is saved."""
    hub.login()
    environment = hub.environment() | {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    folder = tmp_path / "clone"
    folder.mkdir()

    def follow(text, replacements=(), cwd=folder):
        monkeypatch.chdir(cwd)
        for old, new in replacements:
            text = text.replace(old, new)
        for name, language, code in BLOCK.findall(text):
            if name:
                (cwd / name).parent.mkdir(parents=True, exist_ok=True)
                (cwd / name).write_text(code)
            elif language == "python":
                exec(code, {"__name__": "guide"})
            elif language == "sh" and not SETTING_UP.search(code):
                for line in code.replace("\\\n", " ").splitlines():
                    if not in_this_process(line):
                        print(run("bash", "-eo", "pipefail", "-c", line, env=environment))
        return capsys.readouterr().out

    follow.folder, follow.environment = folder, environment
    return follow


@pytest.fixture
def clone(follow):
    for name in (*SAMPLE, "scripts", "examples"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, follow.folder / name)
    return follow.folder


def page(name):
    return (ROOT / name).read_text()


def shown_output_is_missing(text, printed):
    """The lines that a page shows as output and that were not printed. Three dots stand for what it leaves out."""
    lines = [line for _, language, code in BLOCK.findall(text) if language == "text" for line in code.splitlines()]
    return [line for line in lines if not all(part in printed for part in line.split("..."))]


@pytest.mark.usefixtures("without_charts")
def test_the_readme(follow, clone, hub):
    """The stand-in Hub serves the sample in the published repo's place."""
    hub.seed("Salesforce/BehaviorBench", clone)
    printed = follow(page("README.md"))
    assert "DatasetDict" in printed and shown_output_is_missing(page("README.md"), printed) == []
    assert len(page("README.md").split("---\n")[1]) < 4500


@pytest.mark.usefixtures("without_charts")
def test_the_researchers_guide(follow, clone, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    reply = completion(['{"choice": "', {"yes": 0.6, "no": 0.3}, '", "confidence": 1}'])
    with chat_server(lambda request: reply | {"usage": {"prompt_tokens": 700, "completion_tokens": 9}}) as server:
        printed = follow(page("docs/evaluation.md"), [("http://localhost:8000/v1", server.url)])
    assert shown_output_is_missing(page("docs/evaluation.md"), printed) == []
    table = (clone / "table.tex").read_text()
    assert all(words in table for words in ("Forest, another wallet", "MODEL", "Same market", "Boosted trees"))
    assert all((clone / name).stat().st_size for name in ("runs/report.html", "figure.pdf", "rows.csv", "train.jsonl"))
    assert "700.0" in (clone / "cost.md").read_text()


def test_the_guide_to_scores(follow, clone):
    guide = page("docs/scoring.md").partition("## Harnesses and leaderboards")[0]
    assert shown_output_is_missing(guide, follow(guide)) == []
    assert all((clone / name).stat().st_size for name in ("rows.csv", "differ.csv", "report.html", "table.tex"))


def test_the_builders_guide(follow):
    fills = [h.fill(at, wallet=h.address(1)) for at in range(20)]
    (follow.folder / "wallets.txt").write_text(h.address(1))
    with polymarket_server(
        [h.version_2(h.api_activity(fill)) for fill in fills], map(h.gamma, h.markets_of(fills))
    ) as server:
        elsewhere = f"behaviorbench fetch --data-api {server.url} --gamma-api {server.url}"
        printed = follow(page("docs/data_construction.md"), [("behaviorbench fetch", elsewhere)])
    assert "Built my-benchmark: simulated" in printed and "Built from-api: rebuilt" in printed
    assert "20 rows read: 20 used" in printed


def test_the_guide_to_raw_files(follow):
    assert "4 rows read: 4 used" in follow(page("docs/inputs.md"))


def test_the_maintainers_guide_and_its_gates(follow, hub, tmp_path, capsys):
    data, ours = follow.folder / "my-data", [("OWNER/NAME", "tester/birds")]
    first, rest = page("docs/datasets.md").split("## The next release")
    second, gates = rest.split("## A gate in your own CI")
    h.write(data / "train.csv", [{"bird": "coot"}, {"bird": "tern"}])
    h.write(data / "test.csv", [{"bird": "wren"}])
    assert "now holds v1.0.0" in follow(first, ours)
    h.write(data / "test.csv", [{"bird": "rook"}])
    printed = follow(second, ours)
    assert "not comparable" in printed and "now holds v2.0.0" in printed

    follow(gates, ours, cwd=data)
    follow.environment["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary.md")
    steps = yaml.safe_load((data / ".github/workflows/dataset.yml").read_text())["jobs"]["check"]["steps"]
    commands = [step["run"] for step in steps if step.get("run", "").startswith("behaviorbench")]
    hook = "git init -q . && git add -A && pre-commit run"
    follow("".join(f"```sh\n{command}\n```\n" for command in (*commands, hook)), cwd=data)
    assert "still comparable" in (tmp_path / "summary.md").read_text()
    (data / "test.csv").write_text('bird\n"rook\n')
    with pytest.raises(AssertionError, match="csv-broken"):
        follow(f"```sh\n{hook}\n```\n", cwd=data)
    with pytest.raises(AssertionError, match="behaviorbench check"):
        follow(f"```sh\n{commands[0]}\n```\n", cwd=data)
    assert "csv-broken" in capsys.readouterr().out
