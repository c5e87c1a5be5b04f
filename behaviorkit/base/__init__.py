"""What every other part stands on: errors, progress, hashes, and output that appears whole or not at all."""
