"""A dataset in a folder or on the Hub: what is declared of it, what is there, and loading it."""
