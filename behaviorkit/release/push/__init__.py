"""Hand a staged release to the Hub: plan it, send it in one step, and verify it from there."""

from behaviorkit.release.push.connection import current_main, require_access
from behaviorkit.release.push.plan import Options, Plan, Release, plan_push
from behaviorkit.release.push.send import finishing_command, push

__all__ = ["Options", "Plan", "Release", "current_main", "finishing_command", "plan_push", "push", "require_access"]
