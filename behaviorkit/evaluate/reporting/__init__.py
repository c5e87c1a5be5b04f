"""Reports on several runs: leaderboards, written as a page or as tables for a paper."""

SUFFIXES = (".html", ".htm", ".md", ".csv", ".tex")
