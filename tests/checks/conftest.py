from tests.faults import theirs, tree  # noqa: F401
