"""Every column of the Respan Behavior Benchmark, declared once."""

from dataclasses import replace
from pathlib import Path

from behaviorkit.dataset.declarations import Benchmark, Column, ConfigSpec, Table, Type

PRESENT, ABSENT, NOT_OBSERVABLE = LABELS = ("present", "absent", "not_observable")
CORE, MULTILINGUAL = SUITES = ("core", "multilingual")
AGREED, TIE_BROKEN, CONSTRUCTED = METHODS = ("teachers_agreed", "tie_broken", "by_construction")
STATS = "release_stats.json"
PUBLISHED_TEACHERS = ("gpt-5.6-sol", "claude-opus-5", "gpt-6-astra", "claude-opus-5.5")


def _text(name: str, description: str, values: tuple[str, ...] = ()) -> Column:
    return Column(name, "string", description, values=values, published=True)


def _optional(name: str, kind: Type, description: str) -> Column:
    return Column(name, kind, description, nullable=True, published=True)


TOOL_CALL = (
    _optional("id", "string", "The call's id. An agent may use one id more than once."),
    _optional("name", "string", "The tool's name."),
    _optional("arguments", "string", "The call's arguments, as JSON text."),
)

MESSAGE = (
    _text("role", "Who speaks, such as system, user, assistant or tool."),
    _optional("content", "string", "The message's text."),
    replace(_optional("tool_calls", "struct", "The tools that the message calls."), fields=TOOL_CALL, is_list=True),
    _optional("tool_call_id", "string", "The call that a tool's message answers."),
    _optional("name", "string", "The name of the tool or the speaker."),
)

METADATA = (
    _optional("model", "string", "The model that was called."),
    _optional("finish_reason", "string", "Why the model stopped."),
    _optional("status", "string", "Whether the call succeeded."),
    _optional("latency_ms", "float64", "Milliseconds until the last token."),
    _optional("time_to_first_token_ms", "float64", "Milliseconds until the first token."),
    _optional("prompt_tokens", "int64", "The tokens of the input."),
    _optional("completion_tokens", "int64", "The tokens of the output."),
    _optional("cost_usd", "float64", "The call's cost, in US dollars."),
    _optional("temperature", "float64", "The sampling temperature."),
    _optional("top_p", "float64", "The nucleus sampling mass."),
    _optional("seed", "int64", "The sampling seed."),
    _optional("stream", "bool", "Whether the output was streamed."),
    # The publishers name this field, and not its type.
    Column(
        "tools_defined", "int64", "The tools that the model was offered; `respan import` counts them.", nullable=True
    ),
)

TRACE = (
    _text("task_id", "The trace. Its rows, one for each behaviour, are resampled together in a bootstrap."),
    _text("span_id", "The LLM call that the trace records."),
    _text("source", "The short name of the trace's source."),
    _text("source_dataset", "The dataset that the trace came from."),
    _text("source_license", "The licence of that dataset, which the row keeps."),
    _text("language", "The language of the trace, as a code such as en."),
    Column("input", "struct", "The messages sent to the model.", fields=MESSAGE, is_list=True, published=True),
    Column("output", "struct", "The model's reply.", fields=MESSAGE, published=True),
    Column("metadata", "struct", "Facts about the call, null where unknown.", fields=METADATA, published=True),
)

_PUBLISHED = (
    replace(_text("cell_id", "The pair of a trace and a behaviour."), distinct=True, serves_as="id"),
    *TRACE[:2],
    _text("suite", "The split that holds the row.", SUITES),
    *TRACE[2:6],
    _text("def_id", "The behaviour."),
    _text("behavior_type", "The kind of behaviour."),
    _text("behavior_definition", "The behaviour, in plain words."),
    replace(_text("label", "Whether the trace shows the behaviour, or does not let one tell.", LABELS), is_folded=True),
    *TRACE[6:],
)

CELLS = Table(
    "respan_cells",
    "One row for each pair of a trace and a behaviour, with a label that came from models or by construction.",
    (
        *_PUBLISHED,
        Column("label_method", "string", "How `respan label` reached the label.", values=METHODS),
        Column("label_votes", "string", "The two teachers' labels, then the third model's if asked.", is_list=True),
        Column("label_shortened", "bool", "Whether the teachers saw a shortened trace."),
    ),
    key=("cell_id",),
    required=("cell_id", "behavior_definition"),
    named=tuple(column.name for column in _PUBLISHED),
)

_TASK = "Judge whether a trace of one LLM call shows a behaviour given in plain words."
CONFIG = ConfigSpec(
    "respan",
    _TASK,
    CELLS,
    folder="",
    stems={suite: suite for suite in SUITES},
    task="respan",
    interface="judge",
    aliases=("default",),
    published_rows={CORE: 26_495, MULTILINGUAL: 8_390},
    stated=_TASK,
)

BENCHMARK = Benchmark(
    "Respan Behavior Benchmark",
    "respanai/behavior-benchmark",
    (CONFIG,),
    templates=Path(__file__).with_name("templates"),
    card_facts=("language",),
    unit="task_id",
    root_files=(STATS,),
)
