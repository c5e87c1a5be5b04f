"""Ask a model behind an OpenAI-compatible endpoint many questions, and keep each reply on disk."""

from behaviorkit.chat.asking import ask
from behaviorkit.chat.client import EndpointError
from behaviorkit.chat.endpoint import Endpoint
from behaviorkit.chat.messages import Prompt, Reply

__all__ = ["Endpoint", "EndpointError", "Prompt", "Reply", "ask"]
