"""From a method to a run file. Nothing here names a benchmark: each declares a `Task`."""
