"""The pages in a dataset's docs that list its configs and explain their columns."""

import posixpath
from collections.abc import Iterator, Sequence

from behaviorkit.base.wording import grouped, markdown_text
from behaviorkit.dataset import settings
from behaviorkit.dataset.dataset import Config
from behaviorkit.metadata import texts
from behaviorkit.metadata.fields import Field, fields_of, row_description, stated_key


def schema_page(task: str | None, configs: Sequence[Config], provenance: str) -> str:
    columns = {config: fields_of(config, config.schema) for config in configs}
    is_declared = any(field.declared for fields in columns.values() for field in fields)
    if is_declared:
        heading = "| column | type | meaning | stated by |\n|---|---|---|---|"
        advice = (
            "A column marked *publishers* is one that the benchmark's publishers state. The other declared columns, "
            "and the wording of their meanings, are this project's."
        )
    else:
        heading = "| column | type | meaning |\n|---|---|---|"
        advice = f"To give a column's meaning, list it under `columns` in `{settings.PATH}`."
    title = f"{task.capitalize()} tables" if task else "Tables"
    parts = [
        f"<!-- {texts.MARK} from the tables. Edits are overwritten. -->\n# {title}",
        provenance,
        f"Types are those of this tree's files. {advice}",
    ]
    groups = grouped(((config.spec.table.name, stated_key(config), columns[config]), config) for config in configs)
    explained_in: dict[Field, str] = {}
    for (_, key, fields), group in groups.items():
        # A benchmark's tables share many columns, and each is explained only where it first comes.
        repeated = grouped((explained_in[field], field.name) for field in fields if field in explained_in)
        new = [field for field in fields if field not in explained_in]
        explained_in |= {field: group[0].name for field in new if field.declared}
        about = markdown_text(row_description(group[0]))
        if key:
            about += f" Key: {_code(*key)}."
        parts += [
            f"## {', '.join(config.name for config in group)}",
            about.strip(),
            "\n".join(["| config | folder | rows |\n|---|---|---|", *map(_place, group)]),
            " ".join(f"As in {_code(config)}: {_code(*names)}." for config, names in repeated.items()),
        ]
        if new:
            parts.append("\n".join([heading, *_rows(new, "", is_declared)]))
    return "\n\n".join(filter(None, parts)) + "\n"


def _place(config: Config) -> str:
    rows = ", ".join(f"{split} {count:,}" for split, count in config.rows.items())
    folder = config.spec.folder or posixpath.commonpath([posixpath.dirname(file.path) for file in config.files])
    return f"| {_code(config.name)} | {_code((folder or '.') + '/')} | {rows} |"


def _rows(fields: Sequence[Field], prefix: str, credited: bool) -> Iterator[str]:
    for field in fields:
        name, kind, source = prefix + field.name, field.type_name, ""
        if field.declared:
            kind += "" if field.is_required else ", or null"
            source = "*publishers*" if field.declared.published else "this project"
        row = f"| {_code(name)} | {markdown_text(kind)} | {markdown_text(field.explanation)} |"
        yield f"{row} {source} |" if credited else row
        yield from _rows(field.fields, f"{name}{'[]' * field.lists}.", credited)


def _code(*names: str) -> str:
    """The names as a list of code spans, which may stand in a table."""
    plain = (" ".join(name.split()).replace("`", "'").replace("|", "\\|") for name in names)
    return ", ".join(f"`{name}`" for name in plain)
