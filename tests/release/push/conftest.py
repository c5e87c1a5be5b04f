"""A release of a few rows, of a benchmark made up here: pushing knows no benchmark, and these tests stay quick."""

import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import hf_hub_url

from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.declarations import Benchmark, Column, ConfigSpec, Table
from behaviorkit.metadata.croissant import CONTEXT
from behaviorkit.release.plan import Plan, PushOptions
from behaviorkit.release.push import push

TABLE = Table("numbers", "Numbers.", (Column("n", "int64", "A number."),))
SPLITS = ("train", "validation", "test")
BENCHMARK = Benchmark(
    "Numbers",
    "Owner/Numbers",
    (
        ConfigSpec("numbers", "Numbers.", TABLE, "benchmark/numbers", {split: split for split in SPLITS}),
        ConfigSpec("rooted", "Numbers at the root.", TABLE, "", {"train": "core"}),
    ),
    excluded=("manifold",),
)


class Handoff:
    """A staged folder, and a target that holds an earlier state with an excluded folder."""

    def __init__(self, hub, folder):
        self.hub, self.folder = hub, folder
        self.stage()
        hub.login()
        old = {"README.md": b"# Earlier\n", "dataset/Manifold/bets.parquet": b"PAR1 bets"}
        self.repo = hub.seed(BENCHMARK.repo_id, files=old)
        self.old = self.repo.files()

    def stage(self, tag="v1.0.0", first=1, repo_id=BENCHMARK.repo_id):
        self.tag, self.repo_id = tag, repo_id
        paths = {split: f"benchmark/numbers/{split}.parquet" for split in SPLITS}
        (self.folder / "benchmark/numbers").mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(paths.values(), first):
            pq.write_table(pa.table({"n": [number]}), self.folder / path)
        configs = [{"config_name": "numbers", "data_files": [{"split": s, "path": p} for s, p in paths.items()]}]
        self.write("README.md", f"---\nconfigs: {json.dumps(configs)}\n---\n# Numbers\n")
        self.write("croissant.json", json.dumps(self._croissant(paths["test"])))

    def _croissant(self, path):
        file = {
            "@type": "cr:FileObject",
            "@id": "file",
            "name": path,
            "contentUrl": hf_hub_url(self.repo_id, path, repo_type="dataset", revision=self.tag),
            "encodingFormat": "application/x-parquet",
            "sha256": hashlib.sha256((self.folder / path).read_bytes()).hexdigest(),
        }
        source = {"fileObject": {"@id": "file"}, "extract": {"column": "n"}}
        field = {"@type": "cr:Field", "@id": "test/n", "name": "n", "dataType": "sc:Integer", "source": source}
        return {
            "@context": CONTEXT,
            "@type": "sc:Dataset",
            "conformsTo": "http://mlcommons.org/croissant/1.1",
            "name": "Numbers",
            "distribution": [file],
            "recordSet": [{"@type": "cr:RecordSet", "@id": "test", "field": [field]}],
        }

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    @property
    def new(self):
        """What main must hold after a push."""
        files = {p.relative_to(self.folder).as_posix(): p.read_bytes() for p in self.folder.rglob("*") if p.is_file()}
        return files | {".gitattributes": self.old[".gitattributes"]}

    def plan(self, **options):
        return Plan(open_dataset(self.folder, benchmark=BENCHMARK), self.repo_id, self.tag, PushOptions(**options))

    def push(self, **options):
        return push(self.plan(**options))

    def states(self):
        """Each state that main has been in since the earlier one, as "old", "new" or "mixed"."""
        seen = [self.repo.files(sha) for sha in self.repo.history[1:]]
        return ["old" if files == self.old else "new" if files == self.new else "mixed" for files in seen]

    def writes(self):
        changing = ("create_repo", "create_branch", "delete_branch", "upload", "commit", "create_tag", "delete_tag")
        return [request.route for request in self.hub.requests if request.route in changing]


@pytest.fixture
def handoff(hub, tmp_path):
    return Handoff(hub, tmp_path / "staged")
