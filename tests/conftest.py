"""Fixtures for every test. No test may reach past loopback, or use the caches and tokens of whoever runs it."""

import atexit
import functools
import gc
import ipaddress
import os
import shutil
import socket
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer.main
from filelock import FileLock

pytest_plugins = ["tests.hub"]

_HOME = tempfile.mkdtemp(prefix="behaviorbench-tests-")
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
for _name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "OPENAI_API_KEY", "OPENAI_BASE_URL", "SSL_CERT_FILE"):
    os.environ.pop(_name, None)
os.environ.update(
    HF_HOME=f"{_HOME}/huggingface",
    CROISSANT_CACHE=f"{_HOME}/croissant",
    HF_HUB_OFFLINE="1",  # tests/hub.py lifts this for its stand-in
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    SSL_CERT_DIR=_HOME,  # no test uses TLS, and loading the usual certificates takes 50 ms for each HTTP client
    OMP_NUM_THREADS="1",  # there is a worker on each core already
)
gc.set_threshold(1_000_000)  # as the command does
typer.main.get_command = functools.cache(typer.main.get_command)  # else each command in a test builds all the parsers


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        try:
            allowed = name in (None, "", "localhost") or ipaddress.ip_address(name).is_loopback
        except ValueError:
            allowed = False
        if not allowed:
            pytest.fail(f"the test tried to reach {name}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `behaviorbench ...` in this process. A traceback fails the test."""
    from behaviorkit.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Ran(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def without_reading_back(monkeypatch):
    """A release is not loaded with `datasets` and mlcroissant, which takes half of its time. Its checks still run."""
    monkeypatch.setattr("behaviorkit.release.readback.load_config", lambda *arguments: None)
    monkeypatch.setattr("behaviorkit.release.readback.readers", lambda *arguments: [])


@pytest.fixture
def without_charts(monkeypatch):
    """A report's page gets empty images, since drawing them takes most of its time."""
    for name in ("main_figure", "intervals", "by_slice", "by_tokens", "calibration"):
        monkeypatch.setattr(f"behaviorkit.score.reports.charts.{name}", lambda *arguments: "")


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """once(name, make) calls make(path) one time for all workers, and returns the path. Treat it as read-only."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def made(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / f"{name}.done").exists():
                make(shared / name)
                (shared / f"{name}.done").touch()
        return shared / name

    return made


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BEHAVIORBENCH_REAL_DATA")
    if not folder:
        pytest.skip("BEHAVIORBENCH_REAL_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def simulated_raw(once):
    from behaviorkit.polymarket.simulate import simulate

    return once("raw", lambda out: simulate(out, scale=0.0005))


@pytest.fixture(scope="session")
def simulated_tree(once, simulated_raw):
    """A small simulated tree with JSON Lines twins. Copy it before you change it."""
    from behaviorkit.polymarket.building import build

    markets = [simulated_raw / "markets.parquet"]
    return once(
        "simulated", lambda out: build([simulated_raw / "fills"], out, markets=markets, jsonl=["belief", "trade"])
    )


@pytest.fixture(scope="session")
def senate_tree(once, real_data):
    """The tree built from the real Senate fills. Copy it before you change it."""
    from behaviorkit.polymarket.building import build

    senate = real_data / "senate"
    return once("senate", lambda out: build([senate / "fills"], out, markets=[senate / "markets.csv"]))


@pytest.fixture(scope="session")
def published_tree(once, simulated_tree):
    """The simulated tree in the publishers' shape. Copy it before you change it."""
    from tests.published import make_published

    return once("published", lambda out: make_published(simulated_tree, out))


@pytest.fixture(scope="session")
def reworded_tree(once, simulated_tree):
    """The simulated tree in the publishers' shape, with other words and a `system_prompt`."""
    from tests.reworded import make_reworded

    return once("reworded-simulated", lambda out: make_reworded(simulated_tree, out))


@pytest.fixture(scope="session")
def old_tree(once):
    """A tree that the first release built."""

    def unpack(out):
        with tarfile.open(Path(__file__).parent / "released/41fb108.tar.xz") as packed:
            packed.extractall(out, filter="data")

    return once("first-release", unpack) / "tree"


_COLLECTED = set()


def pytest_itemcollected(item):
    _COLLECTED.add(item.path)


def pytest_collection_finish(session):
    """Fail a run of the whole suite if a test file gave no test. pytest passes over folders named `build` silently."""
    is_whole = session.config.args_source != pytest.Config.ArgsSource.ARGS and not session.config.getoption("lf", False)
    if is_whole and not session.testsfailed:
        tests = Path(__file__).parent
        written = {*tests.rglob("test_*.py"), *tests.rglob("*_test.py")}
        if missed := sorted(str(path.relative_to(tests)) for path in written - _COLLECTED):
            raise pytest.UsageError(f"pytest collected no test from: {', '.join(missed)}")
