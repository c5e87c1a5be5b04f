"""The formats of logs. A new one is a module here and an entry in FORMATS."""

from behaviorkit.respan.calls import Format
from behaviorkit.respan.formats import chat, inspect_log, langfuse, sharegpt, swe_agent
from behaviorkit.respan.records import Record

FORMATS = (inspect_log.FORMAT, langfuse.FORMAT, swe_agent.FORMAT, sharegpt.FORMAT, chat.FORMAT)
"""A record gets the first that recognises it. The last takes any."""


def recognise(record: Record, messages_key: str | None) -> Format:
    """Choose a record's format.

    If the user names the key of the messages, only the form of the messages is left to be told.
    """
    candidates = (sharegpt.FORMAT, chat.FORMAT) if messages_key else FORMATS
    return next(one for one in candidates if one.recognises(record, messages_key))
