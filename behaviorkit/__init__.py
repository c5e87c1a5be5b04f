"""The engine behind `behaviorbench`. docs/architecture.md has the map."""

__version__ = "0.4.0"
