"""The project as a newcomer meets it: the docs, the bundled sample and an installed copy."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import typer.main

import behaviorbench
from behaviorkit.cli.main import app
from tests.trees import tables

ROOT = Path(__file__).parent.parent
SAMPLE = (
    "README.md",
    "LICENSE",
    "CHANGELOG.md",
    "croissant.json",
    "dataset",
    "benchmark",
    "metadata",
    "docs",
)


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from commands(command, f"{prefix}{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def run(*command, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ran.returncode == 0, f"{command}\n{ran.stdout}{ran.stderr}"
    return ran.stdout


def test_every_command_and_option_is_documented():
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, command in commands():
        assert f"behaviorbench {name}" in docs
        options = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")]
        assert [flag for flag in options if not re.search(rf"{flag}(?![\w-])", docs)] == [], name


def test_the_api_page_is_what_its_script_writes():
    written = runpy.run_path(str(ROOT / "scripts/write_api_page.py"))["page"]()
    assert written == (ROOT / "docs/api.md").read_text(), "run scripts/write_api_page.py"
    assert [name for name in behaviorbench.__all__ if name not in written] == ["__version__"]


def test_every_link_between_pages_has_its_target():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, path, anchor)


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


USERS_SCRIPT = """
from pathlib import Path
from typing import assert_type

import behaviorbench


def predict(example: behaviorbench.Example) -> dict[str, str]:
    return {"choice": example.history[-1].label if example.history else "yes"}


assert_type(behaviorbench.run("belief-direct", predict, "a.jsonl")["rows"], int)
assert_type(behaviorbench.score("belief-direct", "a.jsonl")["metrics"]["choice_accuracy"]["low"], float | None)
assert_type(behaviorbench.report(["a.jsonl"], "a.tex"), Path)
assert_type(behaviorbench.check("tree")["findings"][0]["code"], str)
assert_type(behaviorbench.diff("old", "new")["configs"]["default"]["test"]["changed"], int)
assert_type(behaviorbench.release("tree", version="2.0.0")["tag"], str)
assert_type(behaviorbench.build("raw", "tree")["counts"]["trades"], int)
assert_type(behaviorbench.audit("tree")["tasks"]["trade"]["resting"], float | None)
behaviorbench.score("belief-direct", "a.jsonl")["metrix"]
behaviorbench.examples("belief-direct", limit="ten")
"""


def test_mypy_checks_a_users_script_with_real_types(tmp_path):
    """The package is laid out as a wheel installs it. The script's last two lines are its only faults.

    The environment holds no other library, since mypy would take half a minute to read them.
    """
    venv.create(tmp_path / "bare")
    for name in ("behaviorkit", "behaviorbench-stubs"):
        shutil.copytree(ROOT / name, tmp_path / "site" / name)
    (tmp_path / "script.py").write_text(USERS_SCRIPT)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "text": True}
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", "bare/bin/python", "script.py"]
    ran = subprocess.run(mypy, capture_output=True, **options)
    last = USERS_SCRIPT.count("\n")
    assert re.findall(r"^script\.py:(\d+): error", ran.stdout, re.M) == [str(last - 1), str(last)], ran.stdout
