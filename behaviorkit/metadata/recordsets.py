"""The files and fields of croissant.json, in the forms that mlcroissant reads back.

Each Parquet file is one hashed FileObject and one RecordSet: a FileSet over several files by URL does not load.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from behaviorkit.metadata import columns
from behaviorkit.metadata.columns import Shape
from behaviorkit.metadata.contents import Contents, Described, File
from behaviorkit.repo import layout

Node = dict[str, Any]

_SPLITS = {"train": "cr:TrainingSplit", "validation": "cr:ValidationSplit", "test": "cr:TestSplit"}
_DATA_TYPES = (
    (columns.is_text, "sc:Text"),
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
    files = {path: graph.file(contents.files[path], *places[path], base_url) for path in places}
    records = [
        graph.records(contents.files[path], files[path]["@id"], one, split, contents)
        for path, (one, split) in places.items()
        if layout.is_parquet(path)
    ]
    return {"distribution": list(files.values()), "recordSet": [*records, *graph.enumerations.values()]}


class _Graph:
    def __init__(self) -> None:
        self.enumerations: dict[tuple[str, ...], Node] = {}
        self._ids: set[str] = set()

    def _node(self, kind: str, wanted: str, name: str, description: str) -> Node:
        """Ids are unique in the file and free of spaces, whatever the columns and files are called."""
        unique = re.sub(r"[^A-Za-z0-9_./-]|(?<![^/])\.|(?<=/)/|/$", "_", wanted)
        while unique in self._ids:
            unique += "_"
        self._ids.add(unique)
        return {"@type": kind, "@id": unique, "name": name, "description": description}

    def file(self, file: File, one: Described, split: str, base_url: str | None) -> Node:
        kind = "x-parquet" if layout.is_parquet(file.path) else "gzip" if file.path.endswith(".gz") else "jsonlines"
        form = "" if layout.is_parquet(file.path) else ", as JSON Lines"
        return self._node("cr:FileObject", file.path, file.path, f"Config {one.name}, split {split}{form}.") | {
            "contentUrl": f"{base_url}/{quote(file.path)}" if base_url else file.path,
            "contentSize": f"{file.bytes} B",
            "encodingFormat": f"application/{kind}",
            "sha256": file.sha256,
        }

    def records(self, file: File, source: str, one: Described, split: str, contents: Contents) -> Node:
        shards = one.found.parquet[split]
        name = layout.shard_name(f"{one.name}_{split}", shards.index(file.path), len(shards))
        shapes = columns.shapes(file.schema or (), one.config.table.columns, contents.theirs)
        readable = [shape for shape in shapes if any(_leaves(shape))]
        description = f"{one.config.description} Split {split}: {file.rows:,} rows in {file.path}."
        records = self._node(
            "cr:RecordSet", name, name, description + _unread([s for s in shapes if s not in readable])
        )
        fields = {shape.name: self._field(shape, records["@id"], source, one) for shape in readable}
        key = one.config.table.key
        if key and set(key) <= set(fields):
            records["key"] = [{"@id": fields[column]["@id"]} for column in key]
        return records | {"field": list(fields.values())}

    def _field(self, shape: Shape, parent: str, source: str, one: Described) -> Node:
        field = self._node("cr:Field", f"{parent}/{shape.name}", shape.name, shape.explanation)
        extract = {"fileObject": {"@id": source}, "extract": {"column": shape.name}}
        if not shape.fields:
            field |= _typed(shape.item, shape.lists) | {"source": extract}
            if shape.values and not shape.lists:
                field["references"] = {"field": {"@id": self._enumeration(shape, one)["field"][0]["@id"]}}
            return field
        leaves = list(_leaves(shape))
        if any(len(path) > 2 for path in leaves):
            field["description"] += (
                " mlcroissant cannot read a struct inside a struct, so inner fields are listed flat, by dotted name."
            )
        field["description"] += _unread(list(_unreadable(shape)))
        subfields = []
        for path in leaves:
            name, leaf = ".".join(step.name for step in path[1:]), path[-1]
            subfields.append(
                self._node("cr:Field", f"{field['@id']}/{name}", name, leaf.explanation)
                | _typed(leaf.item, sum(step.lists for step in path[1:]))
                | {"source": extract | {"transform": _transforms(path[1:])}}
            )
        return field | _array(shape.lists) | {"subField": subfields}

    def _enumeration(self, shape: Shape, one: Described) -> Node:
        if shape.values not in self.enumerations:
            splits = shape.values == tuple(one.config.stems)
            name = "splits" if splits else f"{shape.name}_values"
            records = self._node("cr:RecordSet", name, name, f"The values of {shape.name}.")
            data = {"name": list(shape.values)}
            if splits and set(shape.values) <= set(_SPLITS):
                data["url"] = [_SPLITS[value] for value in shape.values]
            about = {"name": ("The value.", "sc:Text"), "url": ("The split in Croissant's vocabulary.", "sc:URL")}
            fields = [
                self._node("cr:Field", f"{records['@id']}/{key}", key, about[key][0]) | {"dataType": about[key][1]}
                for key in data
            ]
            ids = [field["@id"] for field in fields]
            self.enumerations[shape.values] = records | {
                "dataType": "cr:Split" if splits else "sc:Enumeration",
                "key": [{"@id": ids[0]}],
                "field": fields,
                "data": [dict(zip(ids, row, strict=True)) for row in zip(*data.values(), strict=True)],
            }
        return self.enumerations[shape.values]


def _data_type(kind: pa.DataType) -> str | None:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "cr:" + columns.dtype(kind).capitalize().replace("Uint", "UInt")
    return next((name for fits, name in _DATA_TYPES if fits(kind)), None)


def _array(lists: int) -> Node:
    return {"isArray": True, "arrayShape": ",".join(["-1"] * lists)} if lists else {}


def _typed(kind: pa.DataType, lists: int) -> Node:
    return {"dataType": _data_type(kind), **_array(lists)}


def _leaves(shape: Shape, lists: int = 0) -> Iterator[tuple[Shape, ...]]:
    """The paths to the values that mlcroissant can reach: those behind one list of structs at most."""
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


def _unread(shapes: list[Shape]) -> str:
    def about(shape: Shape) -> str:
        inner = f" of {{{', '.join(field.name for field in shape.fields)}}}" if shape.fields else ""
        return f"{shape.name} ({shape.type_name}{inner}: {shape.description.rstrip('.')})"

    if not shapes:
        return ""
    return f" The file also holds what mlcroissant cannot read, and Arrow can: {'; '.join(map(about, shapes))}."


def _transforms(path: tuple[Shape, ...]) -> list[Node]:
    """mlcroissant keeps only a JSONPath's first match, but maps each further transform over a list: so cut there."""
    steps = [""]
    for shape in path:
        steps[-1] += "['" + shape.name.replace("\\", "\\\\").replace("'", "\\'") + "']"
        if shape.lists and shape.fields:
            steps.append("")
    return [{"jsonPath": step} for step in steps]
