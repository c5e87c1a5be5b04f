"""From files of answers to scores, comparisons and reports."""
