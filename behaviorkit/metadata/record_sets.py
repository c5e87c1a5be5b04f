"""The files and fields in croissant.json, in the forms that mlcroissant reads back.

Each Parquet file is one hashed FileObject and one RecordSet: a FileSet over several files by URL does not load.
"""

import re
from collections.abc import Iterator
from urllib.parse import quote

from behaviorkit.dataset.dataset import Dataset, File
from behaviorkit.files import tables, values
from behaviorkit.files.writing import shard_name
from behaviorkit.metadata import texts
from behaviorkit.metadata.croissant import Node
from behaviorkit.metadata.fields import Field, fields_of, stated_key

_MEDIA_TYPES = {
    "parquet": "application/x-parquet",
    "json": "application/json",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
}
_DATA_TYPES = dict.fromkeys(("string", "binary", "large_binary", "null"), "sc:Text") | {
    "bool": "sc:Boolean",
    "decimal": "sc:Float",
    "date": "sc:Date",
    "timestamp": "sc:DateTime",
    "time": "sc:Time",
}


def files_and_records(dataset: Dataset, base_url: str | None) -> Node:
    """`distribution` and `recordSet`. Without `base_url`, the URLs are relative."""
    graph = _Graph()
    files = {file: graph.file(file, base_url) for file in described_files(dataset)}
    records = [graph.records(file, _link(node)) for file, node in files.items() if gets_record_set(file)]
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
        for field in _unreadable(column):
            yield field.name if field is column else f"{field.name} in {column.name}"


def _readable(file: File) -> list[Field]:
    index = tables.hidden_by_pandas(file.schema)
    return [column for column in fields_of(file.config, file.schema) if _leaves(column) and column.name not in index]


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
        return texts.filled({"@type": kind, "@id": unique, "name": name, "description": description.strip()})

    def file(self, file: File, base_url: str | None) -> Node:
        kind = _MEDIA_TYPES.get(tables.format_of(file.path) or "", "application/jsonlines")
        place = f"Config {file.config.name}, split {file.split.name}." if file.is_table else "Several splits."
        return self._node("cr:FileObject", file.path, file.path, place) | {
            "contentUrl": f"{base_url}/{quote(file.path)}" if base_url else file.path,
            "contentSize": f"{file.size} B",
            "encodingFormat": "application/gzip" if file.path.lower().endswith(".gz") else kind,
            "sha256": file.sha256,
        }

    def records(self, file: File, source: Node) -> Node:
        config, split = file.config, file.split.name
        shards = config.filled[split]
        name = shard_name(f"{config.name}_{split}", shards.index(file), len(shards))
        readable = _readable(file)
        description = f"{config.description} Split {split}: {file.rows:,} rows in {file.path}."
        description += _unread([column for column in fields_of(config, file.schema) if column not in readable])
        records = self._node("cr:RecordSet", name, name, description)
        fields = {column.name: self._field(column, records["@id"], source) for column in readable}
        key = stated_key(config)
        if key and set(key) <= set(fields):
            records["key"] = [_link(fields[column]) for column in key]
        return records | {"field": list(fields.values())}

    def _field(self, column: Field, parent: str, source: Node) -> Node:
        leaves = _leaves(column)
        description = column.explanation
        if any(len(path) > 2 for path in leaves):
            description += (
                " mlcroissant cannot read a struct inside a struct, so inner fields are listed flat, by dotted name."
            )
        description += _unread(_unreadable(column))
        field = self._node("cr:Field", f"{parent}/{column.name}", column.name, description)
        extract = {"fileObject": source, "extract": {"column": column.name}}
        if not column.fields:
            field |= {"dataType": _data_type(column), **_array(column.lists), "source": extract}
            if column.values and not column.lists:
                field["references"] = {"field": self._enumeration(column)["key"][0]}
            return field
        subfields = []
        for _, *path in leaves:
            name, leaf = ".".join(step.name for step in path), path[-1]
            subfield = self._node("cr:Field", f"{field['@id']}/{name}", name, leaf.explanation)
            subfield |= {"dataType": _data_type(leaf), **_array(sum(step.lists for step in path))}
            subfields.append(subfield | {"source": extract | {"transform": _transforms(path)}})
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
                "key": [_link(field)],
                "field": [field],
                "data": [{field["@id"]: value} for value in column.values],
            }
        return self.enumerations[column.values]


def _link(node: Node) -> Node:
    return {"@id": node["@id"]}


def _data_type(field: Field) -> str | None:
    family = values.family(field.item)
    if family in ("int", "uint", "float"):
        return "cr:" + values.dtype(field.item).capitalize().replace("Uint", "UInt")
    return _DATA_TYPES.get(family)


def _array(lists: int) -> Node:
    return {"isArray": True, "arrayShape": ",".join(["-1"] * lists)} if lists else {}


def _leaves(column: Field, lists: int = 0) -> list[list[Field]]:
    """The paths to the values that mlcroissant can reach: those with names, behind one list of structs at most."""
    lists += column.lists
    if not column.fields:
        return [[column]] if column.name and _data_type(column) else []
    if not column.name or lists > 1:
        return []
    return [[column, *path] for field in column.fields for path in _leaves(field, lists)]


def _unreadable(column: Field, lists: int = 0) -> list[Field]:
    """The column if mlcroissant can reach none of it, and else the outermost such fields in it."""
    if not _leaves(column, lists):
        return [column]
    return [inner for field in column.fields for inner in _unreadable(field, lists + column.lists)]


def _unread(columns: list[Field]) -> str:
    if not columns:
        return ""
    return f" The file also holds what mlcroissant cannot read, and Arrow can: {'; '.join(map(_outline, columns))}."


def _outline(column: Field) -> str:
    text = column.type_name
    if column.fields:
        text += f" of {{{', '.join(field.name for field in column.fields)}}}"
    if column.description:
        text += f": {column.description.rstrip('.')}"
    return f"{column.name} ({text})"


def _transforms(path: list[Field]) -> list[Node]:
    """mlcroissant keeps only a JSONPath's first match, but maps each further transform over a list: so cut there."""
    steps = [""]
    for column in path:
        steps[-1] += "['" + column.name.replace("\\", "\\\\").replace("'", "\\'") + "']"
        if column.lists and column.fields:
            steps.append("")
    return [{"jsonPath": step} for step in steps]
