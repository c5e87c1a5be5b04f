"""Write one of each kind of record with the installed release, and pack them: `python -m ... OUT.tar.xz`.

The rows are simulated, and the model is a scripted server.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import behaviorbench
from tests.chat_server import chat_server
from tests.respan.samples import exchange, write_lines

REPLY = '{"choice": "yes", "confidence": 1}'


def command(*arguments):
    subprocess.run([sys.executable, "-m", "behaviorkit", *arguments], check=True)


def write_records():
    behaviorbench.simulate("raw", 0.0001)
    behaviorbench.build("raw", "tree", wallets=2, jsonl=["belief"])
    command("release", "--source", "tree", "--out", "staged", "--repo", "lab/bench")
    with chat_server(lambda request: REPLY) as server:
        behaviorbench.run("belief-direct", "scripted", "whole.jsonl", data="tree", split="all", base_url=server.url)
    whole = Path("whole.jsonl").read_bytes()
    Path("half.jsonl").write_bytes(whole[: len(whole) * 2 // 3])  # it ends inside a line, as after a kill
    behaviorbench.run("trade-direct", "baseline:last", "baseline.jsonl", data="tree")
    runs = {"whole.jsonl": "belief-direct", "baseline.jsonl": "trade-direct"}
    scores = {file: behaviorbench.score(config, file)["metrics"] for file, config in runs.items()}
    Path("scores.json").write_text(json.dumps(scores))

    write_lines(Path("log.jsonl"), [exchange("Hi", "Hello"), exchange("Hola", "Buenas", language="es")])
    write_lines(Path("behaviors.jsonl"), [{"definition": "It is in English.", "rule": "language = en"}])
    command("respan", "import", "log.jsonl", "--out", "traces.jsonl", "--license", "MIT")
    command("respan", "label", "traces.jsonl", "--behaviors", "behaviors.jsonl", "--out", "respan")
    shutil.rmtree("raw")


def anonymous(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "w:xz") as packed:
        os.chdir(folder)
        write_records()
        for name in sorted(os.listdir()):
            packed.add(name, filter=anonymous)
