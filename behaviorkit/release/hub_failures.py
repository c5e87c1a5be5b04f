"""Whatever goes wrong in a push, as one message: the cause, the mend, and the state of the repo."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import constants

from behaviorkit.base.errors import BehaviorBenchError, HubError, causes, first_cause
from behaviorkit.dataset.hub import is_connection_failure, status

UNCHANGED = "This push has not changed the main branch."
_AGAIN = "run the same command again"


class Mismatch(Exception):
    """The Hub or the disk does not hold what the plan expects. `explained` adds the repo and its state."""


def is_unanswered(error: BaseException) -> bool:
    """Whether the Hub may have carried out the request although the client saw it fail."""
    code = status(error)
    return code >= 500 if code else any(map(is_connection_failure, causes(error)))


def without_secrets(text: str) -> str:
    """Remove tokens and URLs' queries.

    Storage URLs are signed in their query, and whoever has the signature can use it.
    """
    return re.sub(r"hf_\w{20,}", "hf_...", re.sub(r"(://[^\s?]+)\?[^\s'\"]+", r"\1", text))


def _reason(error: Exception) -> str:
    code = status(error)
    messages = (getattr(cause, "server_message", None) for cause in causes(error))
    server_message = next(filter(None, messages), first_cause(error)).splitlines()[0]
    if constants.HF_HUB_OFFLINE:
        return "offline mode is on. Unset HF_HUB_OFFLINE."
    if code == 401:
        return (
            "the Hub rejected the token (HTTP 401). Run `hf auth login` with a valid one; "
            "if HF_TOKEN is set, it is used instead."
        )
    if code == 403:
        return (
            f"the token has no write access (HTTP 403: {server_message}). "
            "Use a write token of an account that may change the repo; others can only propose, with --create-pr."
        )
    if code == 429:
        return f"the Hub's rate limit was reached (HTTP 429). Wait some minutes, then {_AGAIN}; it resumes."
    if code and code >= 500:
        return f"the Hub failed (HTTP {code}). Later, {_AGAIN}; it resumes."
    if code:
        return f"the Hub refused a request (HTTP {code}: {server_message}). Mend what it names, then {_AGAIN}."
    if is_unanswered(error):
        return f"the connection to the Hub was lost. Check the network, then {_AGAIN}; it resumes."
    return f"the Hub's client failed ({first_cause(error)}). Mend what it names, then {_AGAIN}."


def _hide_signatures(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


@contextmanager
def explained(repo_id: str, state: str = UNCHANGED) -> Iterator[None]:
    """Turn any failure of the clients into one message: the cause, the mend, and the `state` of the repo."""
    handlers = list(logging.getLogger("huggingface_hub").handlers)  # they print each retry's URL
    for handler in handlers:
        handler.addFilter(_hide_signatures)
    try:
        yield
    except Mismatch as error:
        raise HubError(f"{repo_id}: {without_secrets(str(error))} {state}") from None
    except BehaviorBenchError:
        raise
    except Exception as error:  # Xet's client raises plain built-in errors
        raise HubError(f"{repo_id}: {without_secrets(_reason(error))} {state}") from None
    finally:
        for handler in handlers:
            handler.removeFilter(_hide_signatures)
