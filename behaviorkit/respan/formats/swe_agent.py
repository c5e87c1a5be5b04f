"""SWE-agent's .traj files. `history` is what the model saw; `trajectory` only sums up each step."""

from collections import Counter

from behaviorkit.respan.calls import Calls, Format, conversation, of_run
from behaviorkit.respan.records import Record, as_object, objects

_REPEATS = ("thought", "action", "tool_call_ids")
"""Fields that repeat what the message's content and tool calls hold."""


def _recognises(record: Record, messages_key: str | None) -> bool:
    return bool(objects(record.get("history"))) and not record.keys().isdisjoint(("trajectory", "environment", "info"))


def _read(record: Record, messages_key: str | None, notes: Counter[str]) -> Calls:
    history = objects(record["history"])
    model = as_object(as_object(as_object(record.get("replay_config")).get("agent")).get("model"))
    demonstrations = {at for at, message in enumerate(history) if message.get("is_demo")}
    messages = conversation([*map(_message, history)], notes)
    return of_run(messages, [{**model, "model": model.get("name")}], None, demonstrations)


def _message(raw: Record) -> Record:
    message = {key: value for key, value in raw.items() if key not in _REPEATS}
    ids = raw.get("tool_call_ids")
    return {"tool_call_id": ids[0], **message} if ids and isinstance(ids, list) else message


FORMAT = Format(("history", "trajectory", "environment", "info"), _recognises, _read)
