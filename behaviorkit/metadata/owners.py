"""What the owners' own Croissant file says of their columns."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import grouped
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.files.documents import as_list, as_objects, objects_in
from behaviorkit.metadata import texts


class OwnersField(NamedTuple):
    name: str
    """The column, or for a nested field a name such as meta.source."""
    description: str
    files: list[str]
    """The URL or the globs of what it is read from."""


def owners_croissant(dataset: Dataset) -> dict[str, Any]:
    with suppress(FileError):  # `describe` and `check` both report it
        return texts.owners_json(dataset, CROISSANT)
    return {}


def owners_fields(dataset: Dataset) -> list[OwnersField]:
    """The fields that have a description."""
    document = owners_croissant(dataset)
    places = {}
    for node in as_objects(document.get("distribution")):
        places[str(node.get("@id", node.get("name")))] = as_list(node.get("includes") or node.get("contentUrl"))

    def walk(fields: Any, parent: str) -> Iterator[OwnersField]:
        for field in as_objects(fields):
            source = {key: value for node in objects_in(field.get("source")) for key, value in node.items()}
            name = str(field.get("name") or field.get("@id")).rpartition("/")[2]
            if parent:
                name = f"{parent}.{name}"
            elif "transform" not in source:  # else it is made from its column, and does not describe that
                name = str(source.get("column", name))
            description = field.get("description")
            if isinstance(description, str) and description.strip():
                files = [str(place) for value in source.values() for place in places.get(str(value), ())]
                yield OwnersField(name, description.strip(), files)
            yield from walk(field.get("subField"), name)

    return [field for records in as_objects(document.get("recordSet")) for field in walk(records.get("field"), "")]


def owners_meanings(config: Config) -> dict[str, str]:
    """The description of each column: in all files alike, or else in this config's."""
    fields = config.dataset.remembered("owners' fields", lambda: owners_fields(config.dataset))
    descriptions = grouped({(field.name, field.description) for field in fields})
    meanings: dict[str, str] = {}
    for field in fields:
        if len(descriptions[field.name]) == 1 or any(_has_file_at(config, place) for place in field.files):
            meanings.setdefault(field.name, field.description)
    return meanings


def _has_file_at(config: Config, place: str) -> bool:
    return any(place.endswith(f"/{file.stored}") or fnmatchcase(file.stored, place) for file in config.files)
