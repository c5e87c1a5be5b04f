"""croissant.json: Croissant 1.1 with the RAI and provenance keys, in the forms that mlcroissant reads back.

Each Parquet file is one hashed FileObject and one RecordSet: a FileSet over several files by URL does not load.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Dataset, File
from behaviorkit.files import tables, values
from behaviorkit.files.documents import as_list
from behaviorkit.files.writing import shard_name
from behaviorkit.metadata import statements, texts
from behaviorkit.metadata.schemas import Field, fields_of, stated_key

Node = dict[str, Any]
CONFORMS_TO = ("http://mlcommons.org/croissant/1.1", "http://mlcommons.org/croissant/RAI/1.0")
_PREFIXES = {
    "cr": "http://mlcommons.org/croissant/",
    "dct": "http://purl.org/dc/terms/",
    "prov": "http://www.w3.org/ns/prov#",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "sc": "https://schema.org/",
}
_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
CONTEXT: Node = {
    "@language": "en",
    "@vocab": _PREFIXES["sc"],
    **_PREFIXES,
    **{term: f"cr:{term}" for term in _TERMS.split()},
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
}
_SPDX = ("Apache-2.0", "MIT", "CC0-1.0", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0", "CC-BY-NC-SA-4.0", "BSD-3-Clause")


def context(earlier: Any) -> Node:
    """Ours, with any further terms of an earlier file."""
    parts = as_list(earlier)
    return CONTEXT | {
        term: value for part in parts if isinstance(part, dict) for term, value in part.items() if term not in CONTEXT
    }


def document(
    earlier: Mapping[str, Any],
    theirs: Mapping[str, Any],
    card: Mapping[str, Any],
    release: Mapping[str, Any],
    rai: Mapping[str, Any],
    provenance: str,
    url: str | None,
) -> Node:
    """All but the files and fields. Keys of the `earlier` file that nothing here speaks for are kept.

    A dataset that has no address yet gets that of its card, relative like those of its files.
    """
    description = release.get("description")
    from_card = {"keywords": card.get("tags"), "inLanguage": card.get("language")}
    head = {
        "@context": context(earlier.get("@context")),
        "@type": "sc:Dataset",
        "conformsTo": list(CONFORMS_TO),
        "dct:provenance": f"{texts.MARK} from the data files, {statements.RELEASE} and {statements.RAI}.",
        "name": release["name"],
        "description": f"{description} {provenance}".strip() if isinstance(description, str) else description,
        "url": url or release.get("url") or earlier.get("url") or CARD,
        "version": release["version"],
        "datePublished": str(release["date"])[:10],
        "creator": [_creator(one) for one in release.get("creators") or ()],
        "citeAs": release.get("citation"),
        "license": _licenses(release.get("license") or card.get("license"), card),
        **{key: theirs.get(key) or value for key, value in from_card.items()},
    }
    kept = {
        key: value
        for key, value in earlier.items()
        if key not in (*head, "distribution", "recordSet")
        and not statements.is_rai(key)
        and not {f"rai:{key}", f"prov:{key}"} & set(rai)
    }
    return {key: value for key, value in (head | entities(kept) | entities(rai)).items() if value not in (None, [])}


def entities(values: Mapping[str, Any]) -> Node:
    """Type every inner dataset as a prov:Entity, since mlcroissant takes any sc:Dataset for the one described."""

    def retype(value: Any) -> Any:
        if isinstance(value, list):
            return [retype(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: "prov:Entity" if key == "@type" and is_dataset(item) else retype(item) for key, item in value.items()
        }

    return {key: retype(value) for key, value in values.items()}


def is_dataset(kind: Any) -> bool:
    names = ("Dataset", "sc:Dataset", "schema:Dataset", f"{_PREFIXES['sc']}Dataset")
    return any(name in names for name in as_list(kind))


def _creator(creator: str | Node) -> Node:
    node = {"name": creator} if isinstance(creator, str) else dict(creator)
    return {"@type": f"sc:{str(node.pop('type', 'Organization')).capitalize()}", **node}


def _licenses(stated: Any, card: Mapping[str, Any]) -> Any:
    """Each licence as a URL where one is known, and else as a CreativeWork. Croissant takes no bare name."""
    urls = {name.lower(): f"https://spdx.org/licenses/{name}.html" for name in _SPDX}
    licenses = []
    for name in as_list(stated or None):
        if name == "other":
            link = str(card.get("license_link"))
            name = link if is_url(link) else card.get("license_name", name)
        if isinstance(name, dict) or is_url(name):
            licenses.append(name)
        else:
            licenses.append(urls.get(str(name).lower()) or {"@type": "sc:CreativeWork", "name": str(name)})
    return licenses[0] if len(licenses) == 1 else licenses


def is_url(text: Any) -> bool:
    return str(text).lower().startswith(("http://", "https://"))


_MEDIA_TYPES = {
    "parquet": "application/x-parquet",
    "json": "application/json",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
}
_DATA_TYPES = (
    (values.is_text, "sc:Text"),
    (pa.types.is_binary, "sc:Text"),
    (pa.types.is_large_binary, "sc:Text"),
    (pa.types.is_null, "sc:Text"),
    (pa.types.is_boolean, "sc:Boolean"),
    (pa.types.is_decimal, "sc:Float"),
    (pa.types.is_date, "sc:Date"),
    (pa.types.is_timestamp, "sc:DateTime"),
    (pa.types.is_time, "sc:Time"),
)


def files_and_records(dataset: Dataset, base_url: str | None) -> Node:
    """`distribution` and `recordSet`. Without `base_url`, the URLs are relative."""
    graph = _Graph()
    files = {file: graph.file(file, base_url) for file in described_files(dataset)}
    records = [graph.records(file, node["@id"]) for file, node in files.items() if gets_record_set(file)]
    return {"distribution": list(files.values()), "recordSet": [*records, *graph.enumerations.values()]}


def described_files(dataset: Dataset) -> list[File]:
    """The files of every config that has rows."""
    paths = (file.stored for config in dataset.configs.values() if config.filled for file in config.files)
    return list(map(dataset.file, dict.fromkeys(paths)))


def gets_record_set(file: File) -> bool:
    """Whether the file is Parquet with rows, and with a column that mlcroissant can read."""
    return tables.is_parquet(file.path) and bool(file.rows and _readable(file))


def unread_fields(file: File) -> Iterator[str]:
    """The columns and nested fields that get no field of their own, since mlcroissant cannot read them."""
    for column in fields_of(file.config, file.schema):
        if any(_leaves(column)):
            yield from (f"{one.name} in {column.name}" for one in _unreadable(column, 0))
        else:
            yield column.name


def _readable(file: File) -> list[Field]:
    index = tables.hidden_by_pandas(file.schema)
    return [one for one in fields_of(file.config, file.schema) if any(_leaves(one)) and one.name not in index]


class _Graph:
    def __init__(self) -> None:
        self.enumerations: dict[tuple[str, ...], Node] = {}
        self._ids: set[str] = set()

    def _node(self, kind: str, wanted: str, name: str, description: str) -> Node:
        """Start a node with an id of its own.

        Ids are unique in the file and free of spaces, whatever the columns and files are called.
        """
        unique = re.sub(r"[^A-Za-z0-9_./-]|(?<![^/])\.|(?<=/)/|/$", "_", wanted)
        while unique in self._ids:
            unique += "_"
        self._ids.add(unique)
        return {"@type": kind, "@id": unique, "name": name} | ({"description": description} if description else {})

    def file(self, file: File, base_url: str | None) -> Node:
        kind = _MEDIA_TYPES.get(tables.format_of(file.path) or "", "application/jsonlines")
        place = f"Config {file.config.name}, split {file.split.name}." if file.is_table else "Several splits."
        return self._node("cr:FileObject", file.path, file.path, place) | {
            "contentUrl": f"{base_url}/{quote(file.path)}" if base_url else file.path,
            "contentSize": f"{file.size} B",
            "encodingFormat": "application/gzip" if file.path.lower().endswith(".gz") else kind,
            "sha256": file.sha256,
        }

    def records(self, file: File, source: str) -> Node:
        config, split = file.config, file.split.name
        shards = config.filled[split]
        name = shard_name(f"{config.name}_{split}", shards.index(file), len(shards))
        readable = {column.name: column for column in _readable(file)}
        description = f"{config.description} Split {split}: {file.rows:,} rows in {file.path}."
        description += _unread([column for column in fields_of(config, file.schema) if column.name not in readable])
        records = self._node("cr:RecordSet", name, name, description.strip())
        fields = {name: self._field(column, records["@id"], source) for name, column in readable.items()}
        key = stated_key(config)
        if key and set(key) <= set(fields):
            records["key"] = [{"@id": fields[column]["@id"]} for column in key]
        return records | {"field": list(fields.values())}

    def _field(self, column: Field, parent: str, source: str) -> Node:
        field = self._node("cr:Field", f"{parent}/{column.name}", column.name, column.explanation)
        extract = {"fileObject": {"@id": source}, "extract": {"column": column.name}}
        if not column.fields:
            field |= _typed(column.item, column.lists) | {"source": extract}
            if column.values and not column.lists:
                field["references"] = {"field": {"@id": self._enumeration(column)["field"][0]["@id"]}}
            return field
        leaves = list(_leaves(column))
        description = column.explanation
        if any(len(path) > 2 for path in leaves):
            description += (
                " mlcroissant cannot read a struct inside a struct, so inner fields are listed flat, by dotted name."
            )
        if description := (description + _unread(list(_unreadable(column)))).strip():
            field["description"] = description
        subfields = []
        for path in leaves:
            name, leaf = ".".join(step.name for step in path[1:]), path[-1]
            subfields.append(
                self._node("cr:Field", f"{field['@id']}/{name}", name, leaf.explanation)
                | _typed(leaf.item, sum(step.lists for step in path[1:]))
                | {"source": extract | {"transform": _transforms(path[1:])}}
            )
        return field | _array(column.lists) | {"subField": subfields}

    def _enumeration(self, column: Field) -> Node:
        """Make the RecordSet for a fixed set of values.

        Splits are such a set too. As cr:Split, TFDS would filter by the column, which mlcroissant cannot do.
        """
        if column.values not in self.enumerations:
            name = f"{column.name}_values"
            records = self._node("cr:RecordSet", name, name, f"The values of {column.name}.")
            field = self._node("cr:Field", f"{records['@id']}/name", "name", "The value.") | {"dataType": "sc:Text"}
            self.enumerations[column.values] = records | {
                "dataType": "sc:Enumeration",
                "key": [{"@id": field["@id"]}],
                "field": [field],
                "data": [{field["@id"]: value} for value in column.values],
            }
        return self.enumerations[column.values]


def _data_type(kind: pa.DataType) -> str | None:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "cr:" + values.dtype(kind).capitalize().replace("Uint", "UInt")
    return next((name for fits, name in _DATA_TYPES if fits(kind)), None)


def _array(lists: int) -> Node:
    return {"isArray": True, "arrayShape": ",".join(["-1"] * lists)} if lists else {}


def _typed(kind: pa.DataType, lists: int) -> Node:
    return {"dataType": _data_type(kind), **_array(lists)}


def _leaves(column: Field, lists: int = 0) -> Iterator[tuple[Field, ...]]:
    """The paths to the values that mlcroissant can reach: those with names, behind one list of structs at most."""
    if not column.name:
        return
    if not column.fields:
        if _data_type(column.item):
            yield (column,)
    elif lists + column.lists <= 1:
        yield from ((column, *path) for field in column.fields for path in _leaves(field, lists + column.lists))


def _unreadable(column: Field, lists: int = 0) -> Iterator[Field]:
    for field in column.fields:
        if any(_leaves(field, lists + column.lists)):
            yield from _unreadable(field, lists + column.lists)
        else:
            yield field


def _unread(columns: list[Field]) -> str:
    def explained(column: Field) -> str:
        inner = f" of {{{', '.join(field.name for field in column.fields)}}}" if column.fields else ""
        return f"{column.name} ({column.type_name}{inner}{column.description and ': '}{column.description.rstrip('.')})"

    if not columns:
        return ""
    return f" The file also holds what mlcroissant cannot read, and Arrow can: {'; '.join(map(explained, columns))}."


def _transforms(path: tuple[Field, ...]) -> list[Node]:
    """mlcroissant keeps only a JSONPath's first match, but maps each further transform over a list: so cut there."""
    steps = [""]
    for column in path:
        steps[-1] += "['" + column.name.replace("\\", "\\\\").replace("'", "\\'") + "']"
        if column.lists and column.fields:
            steps.append("")
    return [{"jsonPath": step} for step in steps]
