"""What the stand-in Hub answers. Each route has the shape that the huggingface_hub client's source expects.

Large files travel by Git LFS ("basic" transfer); Xet is not spoken. Tests use this through tests/hub.py.
"""

import base64
import fnmatch
import json
import re
from pathlib import PurePosixPath
from urllib.parse import parse_qs

import yaml

from tests.hub_repo import Reply, Repo, refusal, sha256

WRITER = "hf_" + "w" * 34
READER = "hf_" + "r" * 34
USERS = {WRITER: "maintainer", READER: "visitor"}
SIGNATURE = "signed-" + "s" * 16
DATE = "2026-01-01T00:00:00.000Z"
LICENCES = ("apache-2.0", "mit", "cc0-1.0", "cc-by-4.0", "other", "unknown")
FRAMEWORKS = ("inspect-ai",)
_PAGE = 50


def _ignored(path, gitignore):
    """The common forms of a .gitignore line: a name or a glob at any depth, or a path from the root."""
    names = [path, *map(str, PurePosixPath(path).parents[:-1])]
    rules = [line.strip().rstrip("/") for line in gitignore.splitlines() if line.strip() and line[0] != "#"]
    return any(
        fnmatch.fnmatchcase(name if "/" in rule else name.rpartition("/")[2], rule.lstrip("/"))
        for rule in rules
        for name in names
    )


def _card_errors(card):
    """The Hub takes a licence only under an id of its list, which is in lower case."""
    front = re.match(r"\s*---\s*\n(.*?)\n---", card, re.DOTALL)
    stated = (yaml.load(front[1], yaml.CBaseLoader) or {}).get("license", []) if front else []
    if not set([stated] if isinstance(stated, str) else stated) <= set(LICENCES):
        yield f'"license" must be one of [{", ".join(LICENCES)}]'


def _validate(path, content):
    """Refuse a commit as the Hub's docs say it does. Whether a bad eval.yaml stops the live one is not known."""
    if path == "README.md" and (errors := list(_card_errors(content.decode(errors="replace")))):
        raise refusal(400, f"Invalid metadata in README.md: {errors[0]}")
    if path == "eval.yaml" and yaml.safe_load(content).get("evaluation_framework") not in FRAMEWORKS:
        raise refusal(400, "Invalid content in eval.yaml: Invalid input at evaluation_framework")


def _entries(tree):
    entries = {}
    for path, file in sorted(tree.items()):
        for folder in map(str, PurePosixPath(path).parents[:-1]):
            entries[folder] = {"type": "directory", "path": folder, "oid": "0" * 40, "size": 0}
        entries[path] = {"type": "file", "path": path, "oid": file.blob_id, "size": file.size}
        if file.lfs:
            entries[path]["lfs"] = {"oid": file.sha256, "size": file.size, "pointerSize": 130}
    return entries


def _content(request, data, headers):
    headers = {**headers, "Accept-Ranges": "bytes"}
    if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))):
        return Reply(data, 200, headers)
    first = int(asked[1]) if asked[1] else max(0, len(data) - int(asked[2]))
    last = min(int(asked[2]), len(data) - 1) if asked[1] and asked[2] else len(data) - 1
    if first >= len(data):
        return Reply(b"", 416, {"Content-Range": f"bytes */{len(data)}"})
    return Reply(data[first : last + 1], 206, {**headers, "Content-Range": f"bytes {first}-{last}/{len(data)}"})


_ID = r"(?P<repo_id>[^/]+/[^/]+)"
_API = rf"/api/datasets/{_ID}"
_REVISION = r"(?P<revision>refs/pr/\d+|[^/]+)"
ROUTES = {
    "whoami": ("GET", "/api/whoami-v2"),
    "create_repo": ("POST", "/api/repos/create"),
    "validate_yaml": ("POST", "/api/validate-yaml"),
    "info": ("GET", rf"{_API}(/revision/{_REVISION})?"),
    "auth_check": ("GET", rf"{_API}/auth-check(/write)?"),
    "tree": ("GET", rf"{_API}/tree/{_REVISION}(/(?P<file>.*))?"),
    "paths_info": ("POST", rf"{_API}/paths-info/{_REVISION}"),
    "refs": ("GET", rf"{_API}/refs"),
    "croissant": ("GET", rf"{_API}/croissant"),
    "discussions": ("GET", rf"{_API}/discussions"),
    "preupload": ("POST", rf"{_API}/preupload/{_REVISION}"),
    "commit": ("POST", rf"{_API}/commit/{_REVISION}"),
    "create_branch": ("POST", rf"{_API}/branch/{_REVISION}"),
    "delete_branch": ("DELETE", rf"{_API}/branch/{_REVISION}"),
    "create_tag": ("POST", rf"{_API}/tag/{_REVISION}"),
    "delete_tag": ("DELETE", rf"{_API}/tag/{_REVISION}"),
    "xet_token": ("GET", rf"{_API}/xet-write-token/{_REVISION}"),
    "lfs_batch": ("POST", rf"/datasets/{_ID}\.git/info/lfs/objects/batch"),
    "resolve": ("GET", rf"/datasets/{_ID}/resolve/{_REVISION}/(?P<file>.+)"),
    "upload": ("PUT", rf"/storage/{_ID}/(?P<oid>\w+)"),
    "download": ("GET", rf"/storage/{_ID}/(?P<oid>\w+)/(?P<file>.+)"),
}


class Api:
    """One method a route. It returns JSON or a Reply, or raises a Reply."""

    def __init__(self, url):
        self.url = url
        # Another host name, as on the Hub: the client treats a redirect to the same host differently.
        self.storage = url.replace("127.0.0.1", "localhost") + "/storage"
        self.repos = {}
        self.renamed = {}
        """Former ids, which redirect."""
        self.card_errors = []
        self.most_commit_bytes, self.most_commit_files = 10**9, 25_000

    def user(self, request):
        if request.token not in USERS:
            raise refusal(401, "Invalid credentials in Authorization header")
        return USERS[request.token]

    def repo(self, request, write=False):
        if request.repo_id in self.renamed:
            raise Reply(b"", 307, {"Location": request.url.replace(request.repo_id, self.renamed[request.repo_id])})
        repo = self.repos.get(request.repo_id.lower())
        if not repo or (repo.private and request.token != WRITER):
            raise refusal(404 if request.token in USERS else 401, "Repository not found", "RepoNotFound")
        if write and self.user(request) != USERS[WRITER] and "create_pr" not in request.query:
            raise refusal(403, "Forbidden: pass create_pr=1 as a query parameter to create a Pull Request")
        return repo

    def whoami(self, request):
        return {"type": "user", "name": self.user(request), "orgs": [], "auth": {"type": "access_token"}}

    def create_repo(self, request):
        asked = json.loads(request.body)
        repo_id = f"{asked['organization']}/{asked['name']}"
        if self.user(request) != USERS[WRITER]:
            raise refusal(403, "You don't have the rights to create a dataset under this namespace")
        taken = repo_id.lower() in self.repos
        self.repos.setdefault(
            repo_id.lower(), Repo(repo_id, asked.get("visibility") == "private" or asked.get("private") is True)
        )
        return Reply({"url": f"{self.url}/datasets/{repo_id}"}, 409 if taken else 200)

    def validate_yaml(self, request):
        messages = [*self.card_errors, *_card_errors(json.loads(request.body)["content"])]
        errors = [{"message": message} for message in messages]
        return Reply({"errors": errors, "warnings": []}, 400 if errors else 200)

    def info(self, request):
        repo = self.repo(request)
        siblings = []
        for path, file in sorted(repo.tree(request.revision).items()):
            lfs = {"lfs": {"sha256": file.sha256, "size": file.size, "pointerSize": 130}} if file.lfs else {}
            details = {"size": file.size, "blobId": file.blob_id, **lfs} if "blobs" in request.query else {}
            siblings.append({"rfilename": path, **details})
        sha = repo.sha(request.revision)
        return {"id": repo.id, "sha": sha, "private": repo.private, "gated": repo.gated, "siblings": siblings}

    def auth_check(self, request):
        self.repo(request, write=request.url.endswith("/write"))
        return {}

    def tree(self, request):
        entries = _entries(self.repo(request).tree(request.revision))
        if request.file and entries.get(request.file, {}).get("type") != "directory":
            raise refusal(404, f"{request.file} does not exist", "EntryNotFound")
        prefix = f"{request.file}/" if request.file else ""
        deep = request.query.get("recursive", "").lower() == "true"
        inside = [e for p, e in entries.items() if p.startswith(prefix) and (deep or "/" not in p[len(prefix) :])]
        end = int(request.query.get("cursor", 0)) + _PAGE
        following = f"{self.url}{request.url.partition('?')[0]}?recursive={deep}&cursor={end}"
        return Reply(inside[end - _PAGE : end], 200, {"Link": f'<{following}>; rel="next"'} if inside[end:] else {})

    def paths_info(self, request):
        entries = _entries(self.repo(request).tree(request.revision))
        return [entries[path] for path in parse_qs(request.body.decode()).get("paths", []) if path in entries]

    def refs(self, request):
        def listed(kind, refs):
            return [{"name": name, "ref": f"refs/{kind}/{name}", "targetCommit": sha} for name, sha in refs.items()]

        repo = self.repo(request)
        return {"branches": listed("heads", repo.branches), "tags": listed("tags", repo.tags), "converts": []}

    def croissant(self, request):
        return self.repo(request).croissant or refusal(400, "The dataset has no Croissant metadata")

    def discussions(self, request):
        repo = self.repo(request)
        same = {"createdAt": DATE, "isPullRequest": True, "repo": {"name": repo.id, "type": "dataset"}}
        pulls = [
            {**same, "num": number, "title": pull["title"], "status": pull["status"], "author": {"name": pull["by"]}}
            for number, pull in enumerate(repo.pulls, 1)
            if request.query.get("status", pull["status"]) == pull["status"]
            and request.query.get("author", pull["by"]) == pull["by"]
        ]
        return {"discussions": pulls, "count": len(pulls), "start": 0}

    def preupload(self, request):
        repo, asked = self.repo(request, write=True), json.loads(request.body)
        tree = repo.tree(request.revision)
        gitignore = asked.get("gitIgnore") or repo.files(request.revision).get(".gitignore", b"").decode()
        files = []
        for one in asked["files"]:
            path, old = one["path"], tree.get(one["path"])
            mode = "lfs" if repo.wants_lfs(path, base64.b64decode(one["sample"]), one["size"]) else "regular"
            oid = old and (old.sha256 if old.lfs else old.blob_id)
            files.append({"path": path, "uploadMode": mode, "shouldIgnore": _ignored(path, gitignore), "oid": oid})
        return {"files": files}

    def xet_token(self, request):
        raise refusal(404, "The stand-in does not speak Xet")

    def lfs_batch(self, request):
        repo, objects = self.repo(request), json.loads(request.body)["objects"]
        self.user(request)
        for one in objects:
            if one["oid"] not in repo.blobs:
                one["actions"] = {"upload": {"href": f"{self.storage}/{repo.id}/{one['oid']}?signature={SIGNATURE}"}}
        # Older clients ask which transfer to use, and the Hub takes Xet if it is on offer.
        offered = json.loads(request.body).get("transfers", ())
        return {"transfer": "xet" if "xet" in offered else "basic", "objects": objects}

    def upload(self, request):
        if sha256(request.body) != request.oid:
            raise refusal(400, "The content does not match its hash")
        self.repos[request.repo_id.lower()].blobs[request.oid] = request.body
        return Reply()

    def commit(self, request):
        repo = self.repo(request, write=True)
        header, *operations = map(json.loads, request.body.splitlines())
        if len(request.body) > self.most_commit_bytes or len(operations) > self.most_commit_files:
            raise refusal(413, "Payload too large")
        base, is_pull = repo.sha(request.revision), "create_pr" in request.query
        if request.revision not in repo.branches:
            raise refusal(400, "Only a branch takes commits")
        if is_pull:
            base = repo.sha(header["value"].get("parentCommit", base))
        elif header["value"].get("parentCommit", base) != base:
            raise refusal(412, "A commit has happened since. Please refresh and try again.")
        tree = dict(repo.tree(base))
        for operation in operations:
            self._apply(repo, tree, operation["key"], operation["value"])
        sha, page = repo.commit(tree), f"{self.url}/datasets/{repo.id}"
        if is_pull:
            title = header["value"]["summary"]
            repo.pulls.append({"title": title, "by": self.user(request), "status": "open", "base": base, "head": sha})
        else:
            repo.move(request.revision, sha)
        pull = f"{page}/discussions/{len(repo.pulls)}" if is_pull else None
        return {"commitOid": sha, "commitUrl": f"{page}/commit/{sha}", "pullRequestUrl": pull}

    @staticmethod
    def _apply(repo, tree, kind, value):
        path = value["path"]
        if kind == "file":
            _validate(path, base64.b64decode(value["content"]))
            tree[path] = repo.store(base64.b64decode(value["content"]), lfs=False)
        elif kind == "lfsFile":
            if value["oid"] not in repo.blobs:
                raise refusal(400, f"An LFS pointer points to a file that does not exist: {path}")
            tree[path] = repo.entry(value["oid"], lfs=True)
        else:
            folder = path.rstrip("/") + "/"
            gone = [one for one in tree if (one == path if kind == "deletedFile" else one.startswith(folder))]
            if not gone:
                raise refusal(404, "A file with this name doesn't exist", "EntryNotFound")
            for one in gone:
                del tree[one]

    def create_branch(self, request):
        repo = self.repo(request, write=True)
        if request.revision in repo.branches:
            raise refusal(409, "Reference already exists")
        repo.move(request.revision, repo.sha(json.loads(request.body).get("startingPoint")))
        return {}

    def create_tag(self, request):
        repo, tag = self.repo(request, write=True), json.loads(request.body)["tag"]
        if tag in repo.tags:
            raise refusal(409, "Tag reference exists already")
        repo.tags[tag] = repo.sha(request.revision)
        return {}

    def delete_branch(self, request):
        return self._delete(self.repo(request, write=True).branches, request.revision)

    def delete_tag(self, request):
        return self._delete(self.repo(request, write=True).tags, request.revision)

    @staticmethod
    def _delete(refs, name):
        return {} if refs.pop(name, None) else refusal(404, f"Invalid rev id: {name}", "RevisionNotFound")

    def resolve(self, request):
        repo = self.repo(request)
        if repo.gated and request.token != WRITER:
            raise refusal(403 if request.token in USERS else 401, "Access to this dataset is restricted", "GatedRepo")
        headers = {"X-Repo-Commit": repo.sha(request.revision)}
        if not (file := repo.tree(request.revision).get(request.file)):
            raise refusal(404, "Entry not found", "EntryNotFound", **headers)
        if not file.lfs:
            return _content(request, repo.blobs[file.sha256], {**headers, "ETag": f'"{file.blob_id}"'})
        location = f"{self.storage}/{repo.id}/{file.sha256}/{request.quoted_file}?signature={SIGNATURE}"
        linked = {"X-Linked-Etag": f'"{file.sha256}"', "X-Linked-Size": file.size, "Location": location}
        return Reply(b"", 302, headers | linked)

    def download(self, request):
        return _content(request, self.repos[request.repo_id.lower()].blobs[request.oid], {"ETag": f'"{request.oid}"'})
