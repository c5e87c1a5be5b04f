"""From a dataset to a release: stage it, read it back, push it, and prepare it for NeurIPS."""
