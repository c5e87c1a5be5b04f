"""Hand a staged release to the Hub: plan it, send it in one step, and verify it from there."""

from behaviorkit.release.push.connection import require_access
from behaviorkit.release.push.plan import Options, Plan, origin_refusal, plan_push
from behaviorkit.release.push.send import Pushed, finishing_command, push

__all__ = ["Options", "Plan", "Pushed", "finishing_command", "origin_refusal", "plan_push", "push", "require_access"]
