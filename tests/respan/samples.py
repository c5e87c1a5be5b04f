"""Small logs, behaviours and trees for the Respan tests."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.respan.schema import CELLS, LABELS

TEACHERS = ("--teacher", "alpha-1", "--teacher", "beta-1", "--tie-breaker", "gamma-1")
BEHAVIORS = [
    {"id": "sorry", "definition": "The assistant apologises."},
    {"id": "slow", "definition": "The call took over a second.", "rule": "latency_ms > 1000"},
    {"id": "spanish", "definition": "The conversation is in Spanish.", "rule": "language = es"},
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def tool_call(arguments='{"city": "Oslo"}'):
    return {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": arguments}}


def exchange(question, answer, **more):
    return {"messages": [say("user", question), say("assistant", answer)], **more}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def verdict(label):
    return json.dumps({"reason": "Scripted.", "label": label})


def published_rows(seed=0, traces=40):
    """Made-up rows with only the published columns."""
    rng, rows = random.Random(seed), []
    for number in range(traces):
        language = "en" if number % 3 else rng.choice(["es", "ja"])
        calls = [{"id": "c1", "name": "weather", "arguments": json.dumps({"day": number})}]
        trace = {
            "task_id": f"t{number}",
            "span_id": f"s{number}",
            "suite": "core" if language == "en" else "multilingual",
            "source": rng.choice(["chats", "agents"]),
            "source_dataset": "made-up",
            "source_license": rng.choice(["MIT", "CC-BY-4.0"]),
            "language": language,
            "input": [say("user", f"Day {number}?"), say("assistant", None, tool_calls=calls), say("tool", "rain")],
            "output": say("assistant", "Rain.", tool_calls=calls if number % 2 else None),
            "metadata": {"model": "m", "latency_ms": number * 100.0},
        }
        for kind in ("tone", "tools", "safety"):
            behavior = {"def_id": kind, "behavior_type": kind, "behavior_definition": f"It shows {kind}."}
            rows.append(
                {**trace, **behavior, "cell_id": f"t{number}:{kind}", "label": rng.choices(LABELS, (3, 6, 1))[0]}
            )
    return rows


def write_published(folder, rows, split_of=lambda row: row["suite"]):
    """The two files of the publishers' layout. Their numeric widths are not known, so these differ from ours."""
    narrow = {"latency_ms": pa.float32(), "prompt_tokens": pa.int32(), "tools_defined": pa.list_(pa.string())}
    metadata = pa.struct([(one.name, narrow.get(one.name, one.type)) for one in CELLS.schema.field("metadata").type])
    schema = pa.schema(
        (column.name, metadata if column.name == "metadata" else column.arrow)
        for column in CELLS.columns
        if column.name in rows[0]
    )
    folder.mkdir()
    for split in ("core", "multilingual"):
        table = pa.Table.from_pylist([row for row in rows if split_of(row) == split], schema)
        pq.write_table(table, folder / f"{split}.parquet")
    return folder
