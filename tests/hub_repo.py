"""A repo of the stand-in Hub: its contents, commits and refs, in memory."""

import hashlib
from dataclasses import dataclass, field

_LFS_RULE = "{} filter=lfs diff=lfs merge=lfs -text\n"


@dataclass
class Reply(Exception):
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def refusal(status, message, code=None, **headers):
    return Reply({"error": message}, status, {"X-Error-Message": message, "X-Error-Code": code or "", **headers})


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class File:
    sha256: str
    size: int
    blob_id: str
    lfs: bool


class Repo:
    def __init__(self, repo_id, private=False, hash_algorithm="sha1"):
        self.id, self.private, self.hash_algorithm = repo_id, private, hash_algorithm
        self.blobs = {}
        """Contents by their sha256."""
        self.commits = {}
        self.branches, self.tags, self.pulls = {}, {}, []
        self.history = []
        """Every commit that main has been at."""
        self.croissant, self.gated = None, False
        rules = "".join(map(_LFS_RULE.format, ("*.parquet", "*.gz")))
        self.move("main", self.commit({".gitattributes": self.store(rules.encode(), lfs=False)}))

    def store(self, data, lfs):
        self.blobs[sha256(data)] = data
        return self.entry(sha256(data), lfs)

    def entry(self, oid, lfs):
        size = len(self.blobs[oid])
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n".encode()
        blob = pointer if lfs else self.blobs[oid]
        return File(oid, size, hashlib.new(self.hash_algorithm, b"blob %d\0%b" % (len(blob), blob)).hexdigest(), lfs)

    def commit(self, files):
        sha = hashlib.new(self.hash_algorithm, f"{self.id} {len(self.commits)} {files}".encode()).hexdigest()
        self.commits[sha] = files
        return sha

    def move(self, branch, sha):
        self.branches[branch] = sha
        if branch == "main":
            self.history.append(sha)

    def sha(self, revision=None):
        pulls = {f"refs/pr/{number}": pull["head"] for number, pull in enumerate(self.pulls, 1)}
        sha = (self.tags | self.branches | pulls).get(revision or "main", revision)
        if sha not in self.commits:
            raise refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return sha

    def tree(self, revision=None):
        return self.commits[self.sha(revision)]

    def files(self, revision=None):
        """Each path's bytes."""
        return {path: self.blobs[file.sha256] for path, file in self.tree(revision).items()}

    def change(self, files):
        """Commit to main as someone else would. A path given None is deleted."""
        tree = {path: file for path, file in self.tree().items() if path not in files}
        for path, data in files.items():
            if data is not None:
                tree[path] = self.store(data, self.wants_lfs(path, data[:512], len(data)))
        self.move("main", self.commit(tree))
        return self.sha()

    def merge(self, number):
        pull = self.pulls[number - 1]
        base, head = self.tree(pull["base"]), self.tree(pull["head"])
        kept = {path: file for path, file in self.tree().items() if path in head or path not in base}
        self.move("main", self.commit(kept | {path: file for path, file in head.items() if base.get(path) != file}))
        pull["status"] = "merged"

    @staticmethod
    def wants_lfs(path, sample, size):
        return path.endswith((".parquet", ".gz")) or b"\0" in sample or size > 10_000_000
