"""A kill, a full disk and a lost worker lose nothing."""

import errno
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from behaviorkit.files import writing
from behaviorkit.polymarket.building import build, labels, scratch
from tests.trees import hashes, tables

KILLED = """
import os, signal, sys
from behaviorkit.polymarket.building import build, scratch

def kill(stage, done, total):
    if stage == sys.argv[1] and done >= 2:
        os.kill(os.getpid(), signal.SIGKILL)

scratch.SHARD_FILLS = 170
build(sys.argv[2], sys.argv[3], markets=sys.argv[4], seed=1, threads=1, progress=kill)
"""


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(scratch, "SHARD_FILLS", 170)


def kill_at(stage, raw, out):
    assert (
        subprocess.run([sys.executable, "-c", KILLED, stage, raw.file, out, raw.markets_file]).returncode
        == -signal.SIGKILL
    )


@pytest.mark.parametrize("stage", ["Labelling trades and stances", "Writing tables"])
def test_a_killed_build_leaves_the_old_tree_and_resumes(raw, tmp_path, stage):
    out = tmp_path / "tree"
    build(raw.file, out, markets=raw.markets_file)
    before = hashes(out)
    kill_at(stage, raw, out)
    assert hashes(out) == before

    stages = []
    build(raw.file, out, markets=raw.markets_file, seed=1, progress=lambda stage, *_: stages.append(stage))
    assert any(one.startswith(f"{stage} (resumed") for one in stages)
    build(raw.file, tmp_path / "straight", markets=raw.markets_file, seed=1)
    assert tables(out) == tables(tmp_path / "straight")
    assert not list(tmp_path.rglob(".behaviorbench*"))


def test_work_on_other_input_is_not_resumed(raw, tmp_path):
    kill_at("Writing tables", raw, tmp_path / "tree")
    assert not (tmp_path / "tree").exists()
    raw.file.write_text("".join(raw.file.read_text().splitlines(keepends=True)[:-50]))
    assert build(raw.file, tmp_path / "tree", markets=raw.markets_file, seed=1)["counts"]["fills"] == 450


def test_a_full_disk_is_named_and_finished_shards_are_kept(cli, raw, tmp_path, monkeypatch):
    out = tmp_path / "tree"
    build(raw.file, out, markets=raw.markets_file, seed=1)
    before = hashes(out)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(writing.ShardWriter, "write", full)
        ran = cli(*raw.arguments, "--out", out)
    assert ran.code == 1
    assert "the disk is full" in ran.err
    assert hashes(out) == before
    monkeypatch.setattr(labels, "_replay", None)
    assert cli(*raw.arguments, "--out", out).code == 0


def test_dask_gives_the_same_rows_even_when_a_worker_is_killed(raw, tmp_path):
    from distributed import Client, LocalCluster

    build(raw.file, tmp_path / "local", markets=raw.markets_file)
    killed = []
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        pids = client.run(os.getpid)

        def kill_a_busy_worker():
            deadline = time.monotonic() + 60
            while not killed and time.monotonic() < deadline:
                busy = [address for address, tasks in client.processing().items() if tasks]
                if busy and list(tmp_path.glob(".behaviorbench-work*/stages/label-*")):
                    os.kill(pids[busy[0]], signal.SIGKILL)
                    killed.append(busy[0])
                time.sleep(0.02)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        build(raw.file, tmp_path / "dask", markets=raw.markets_file, scheduler=cluster.scheduler_address)
        killer.join()
    assert killed
    assert tables(tmp_path / "dask") == tables(tmp_path / "local")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_a_build_holds_no_file_that_it_deletes(raw, tmp_path, monkeypatch):
    held, remove = [], shutil.rmtree

    def remove_as_windows(folder, **options):
        opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        for line in (*Path("/proc/self/maps").read_text().splitlines(), *opened):
            if f"{folder}/" in line and not line.endswith("/lock"):
                held.append(line)
        remove(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", remove_as_windows)
    assert build(raw.file, tmp_path / "tree", markets=raw.markets_file)["rows"]
    assert held == []
