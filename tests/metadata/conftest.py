from tests.small_trees import described, theirs, undescribed, whole_published  # noqa: F401
