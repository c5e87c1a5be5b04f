"""The project as a newcomer meets it: the README, the docs, the bundled sample and an installed copy."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import behaviorbench
from tests.chat_server import chat_server
from tests.released.surface import commands
from tests.trees import tables

ROOT = Path(__file__).parent.parent
SAMPLE = (
    "README.md",
    "LICENSE",
    "CHANGELOG.md",
    "croissant.json",
    "eval.yaml",
    "dataset",
    "benchmark",
    "metadata",
    "docs",
)


def run(*command, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ran.returncode == 0, f"{command}\n{ran.stdout}{ran.stderr}"
    return ran.stdout


def test_the_readme_runs(hub, tmp_path):
    """The stand-in Hub serves the sample in the published repo's place. Installing has a test of its own."""
    for name in (*SAMPLE, "scripts", "examples"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    hub.seed("Salesforce/BehaviorBench", tmp_path)
    environment = hub.environment()
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    install, *blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    assert "pip install" in install[1]
    printed = ""
    with chat_server(lambda request: '{"choice": "yes", "confidence": 1}') as server:
        for language, code in blocks:
            shell = ("bash", "-ec") if language == "sh" else (sys.executable, "-c")
            printed += run(*shell, code.replace("http://localhost:8000/v1", server.url), cwd=tmp_path, env=environment)
    assert all(
        words in printed for words in ("choice_accuracy", "Target market", "DatasetDict", "A push would be refused")
    )
    assert (tmp_path / "report.html").exists()


def test_every_command_and_option_is_documented():
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, command in commands():
        assert f"behaviorbench {name}" in docs
        options = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")]
        assert [flag for flag in options if not re.search(rf"{flag}(?![\w-])", docs)] == [], name


def test_help_imports_no_heavy_library():
    loaded = run(sys.executable, "-c", "import sys, behaviorkit.cli.main; print(*sys.modules)").split()
    assert not {"pyarrow", "numpy", "duckdb", "datasets", "pandas", "huggingface_hub", "openai"} & set(loaded)


def test_text_that_the_terminal_cannot_show_is_no_crash(tmp_path):
    command = (sys.executable, "-m", "behaviorkit", "simulate", "--scale", "0.0001", "--out", tmp_path / "é")
    assert "\\xe9" in run(*command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_every_public_name_exists():
    assert all(getattr(behaviorbench, name) for name in behaviorbench.__all__)


def test_the_sample_is_small_and_is_what_make_sample_builds(tmp_path):
    files = [path for name in SAMPLE for path in (ROOT / name, *(ROOT / name).rglob("*")) if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 3_000_000
    assert json.loads((ROOT / "metadata/build.json").read_text())["origin"] == "simulated"
    scale = re.search(r"build/sample --scale (\S+)", (ROOT / "Makefile").read_text())[1]
    behaviorbench.simulate(str(tmp_path / "raw"), float(scale))
    behaviorbench.build(tmp_path / "raw", tmp_path / "tree")
    assert tables(tmp_path / "tree") == tables(ROOT), "run `make sample`"


INSTALLED = """
import behaviorbench, behaviorkit
print(behaviorbench.__file__, behaviorkit.__file__, len(behaviorbench.load("trade-direct", "test", "tree")))
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(tmp_path, source):
    """Its dependencies come from this environment, so that nothing is downloaded."""
    pip = (sys.executable, "-m", "pip", "-q")
    alone = ("--no-deps", "--no-build-isolation", "--no-index")
    if source == "wheel":
        run(*pip, "wheel", *alone, "--wheel-dir", tmp_path, ROOT)
        [target] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a Git clone")
    site = tmp_path / "site"
    run(*pip, "install", *alone, "--no-compile", "--target", site, target)
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    run(site / "bin/behaviorbench", "simulate", "--out", "raw", "--scale", "0.0003", **there)
    run(site / "bin/behaviorbench", "build", "raw", "--out", "tree", **there)
    *modules, rows = run(sys.executable, "-c", INSTALLED, **there).split()
    assert all(Path(module).is_relative_to(site) for module in modules)
    assert int(rows) > 0
    assert source == "git" or (site / "behaviorbench-stubs/__init__.pyi").exists()
    packaged = [
        path for path in (ROOT / "behaviorkit").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    assert source == "git" or [path for path in packaged if not (site / path.relative_to(ROOT)).exists()] == []
