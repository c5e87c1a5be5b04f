"""The files and fields of croissant.json, in the forms that mlcroissant reads back.

Each Parquet file is one hashed FileObject and one RecordSet: a FileSet over several files by URL does not load.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from behaviorkit.files import tables, values
from behaviorkit.files.writing import shard_name
from behaviorkit.metadata.columns import Shape, shapes
from behaviorkit.metadata.contents import Contents, Described
from behaviorkit.repo.survey import FileFacts

Node = dict[str, Any]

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


def files_and_records(contents: Contents, base_url: str | None) -> Node:
    """`distribution` and `recordSet`. Without `base_url`, the URLs are relative."""
    graph = _Graph()
    places = contents.places()
    files = {path: graph.file(contents.survey.files[path], one, base_url) for path, one in places.items()}
    records = [
        graph.records(file, files[path]["@id"], one)
        for path, one in places.items()
        if gets_record_set(file := contents.survey.files[path])
    ]
    return {"distribution": list(files.values()), "recordSet": [*records, *graph.enumerations.values()]}


def gets_record_set(file: FileFacts) -> bool:
    """Whether the file is Parquet with rows, and with a column that mlcroissant can read."""
    return tables.is_parquet(file.path) and bool(file.rows and _readable(shapes(file.schema, {}, {}, False), file))


def _readable(columns: tuple[Shape, ...], file: FileFacts) -> list[Shape]:
    index = tables.hidden_by_pandas(file.schema)
    return [shape for shape in columns if any(_leaves(shape)) and shape.name not in index]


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

    def file(self, file: FileFacts, config: Described, base_url: str | None) -> Node:
        kind = _MEDIA_TYPES.get(tables.format_of(file.path) or "", "application/jsonlines")
        return self._node("cr:FileObject", file.path, file.path, f"Config {config.name}, split {file.split}.") | {
            "contentUrl": f"{base_url}/{quote(file.path)}" if base_url else file.path,
            "contentSize": f"{file.bytes} B",
            "encodingFormat": "application/gzip" if file.path.lower().endswith(".gz") else kind,
            "sha256": file.sha256,
        }

    def records(self, file: FileFacts, source: str, config: Described) -> Node:
        shards = [shard.path for shard in config.files[file.split]]
        name = shard_name(f"{config.name}_{file.split}", shards.index(file.path), len(shards))
        columns = config.shapes(file.schema)
        readable = _readable(columns, file)
        description = f"{config.description} Split {file.split}: {file.rows:,} rows in {file.path}."
        description += _unread([shape for shape in columns if shape not in readable])
        records = self._node("cr:RecordSet", name, name, description.strip())
        fields = {shape.name: self._field(shape, records["@id"], source) for shape in readable}
        key = config.key
        if key and set(key) <= set(fields):
            records["key"] = [{"@id": fields[column]["@id"]} for column in key]
        return records | {"field": list(fields.values())}

    def _field(self, shape: Shape, parent: str, source: str) -> Node:
        field = self._node("cr:Field", f"{parent}/{shape.name}", shape.name, shape.explanation)
        extract = {"fileObject": {"@id": source}, "extract": {"column": shape.name}}
        if not shape.fields:
            field |= _typed(shape.item, shape.lists) | {"source": extract}
            if shape.values and not shape.lists:
                field["references"] = {"field": {"@id": self._enumeration(shape)["field"][0]["@id"]}}
            return field
        leaves = list(_leaves(shape))
        description = shape.explanation
        if any(len(path) > 2 for path in leaves):
            description += (
                " mlcroissant cannot read a struct inside a struct, so inner fields are listed flat, by dotted name."
            )
        if description := (description + _unread(list(_unreadable(shape)))).strip():
            field["description"] = description
        subfields = []
        for path in leaves:
            name, leaf = ".".join(step.name for step in path[1:]), path[-1]
            subfields.append(
                self._node("cr:Field", f"{field['@id']}/{name}", name, leaf.explanation)
                | _typed(leaf.item, sum(step.lists for step in path[1:]))
                | {"source": extract | {"transform": _transforms(path[1:])}}
            )
        return field | _array(shape.lists) | {"subField": subfields}

    def _enumeration(self, shape: Shape) -> Node:
        """Make the RecordSet for a fixed set of values.

        Splits are such a set too. As cr:Split, TFDS would filter by the column, which mlcroissant cannot do.
        """
        if shape.values not in self.enumerations:
            name = f"{shape.name}_values"
            records = self._node("cr:RecordSet", name, name, f"The values of {shape.name}.")
            field = self._node("cr:Field", f"{records['@id']}/name", "name", "The value.") | {"dataType": "sc:Text"}
            self.enumerations[shape.values] = records | {
                "dataType": "sc:Enumeration",
                "key": [{"@id": field["@id"]}],
                "field": [field],
                "data": [{field["@id"]: value} for value in shape.values],
            }
        return self.enumerations[shape.values]


def _data_type(kind: pa.DataType) -> str | None:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "cr:" + values.dtype(kind).capitalize().replace("Uint", "UInt")
    return next((name for fits, name in _DATA_TYPES if fits(kind)), None)


def _array(lists: int) -> Node:
    return {"isArray": True, "arrayShape": ",".join(["-1"] * lists)} if lists else {}


def _typed(kind: pa.DataType, lists: int) -> Node:
    return {"dataType": _data_type(kind), **_array(lists)}


def _leaves(shape: Shape, lists: int = 0) -> Iterator[tuple[Shape, ...]]:
    """The paths to the values that mlcroissant can reach: those with names, behind one list of structs at most."""
    if not shape.name:
        return
    if not shape.fields:
        if _data_type(shape.item):
            yield (shape,)
    elif lists + shape.lists <= 1:
        yield from ((shape, *path) for field in shape.fields for path in _leaves(field, lists + shape.lists))


def _unreadable(shape: Shape, lists: int = 0) -> Iterator[Shape]:
    for field in shape.fields:
        if any(_leaves(field, lists + shape.lists)):
            yield from _unreadable(field, lists + shape.lists)
        else:
            yield field


def _unread(columns: list[Shape]) -> str:
    def explained(shape: Shape) -> str:
        inner = f" of {{{', '.join(field.name for field in shape.fields)}}}" if shape.fields else ""
        return f"{shape.name} ({shape.type_name}{inner}{shape.description and ': '}{shape.description.rstrip('.')})"

    if not columns:
        return ""
    return f" The file also holds what mlcroissant cannot read, and Arrow can: {'; '.join(map(explained, columns))}."


def _transforms(path: tuple[Shape, ...]) -> list[Node]:
    """mlcroissant keeps only a JSONPath's first match, but maps each further transform over a list: so cut there."""
    steps = [""]
    for shape in path:
        steps[-1] += "['" + shape.name.replace("\\", "\\\\").replace("'", "\\'") + "']"
        if shape.lists and shape.fields:
            steps.append("")
    return [{"jsonPath": step} for step in steps]
