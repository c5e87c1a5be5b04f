"""From the files that people hold to one table of fills, in three steps.

1. `read_fills` (read.py) turns each file into Parquet that is sorted by wallet.
2. `resolve` (inputs.py) ties what the files call their markets to one list of markets.
3. `load_fills` (duplicates.py) gives the fills of a range of wallets, each once.
"""

from behaviorkit.polymarket.sources.duplicates import load_fills
from behaviorkit.polymarket.sources.inputs import Inputs, resolve
from behaviorkit.polymarket.sources.options import ReadOptions, list_files
from behaviorkit.polymarket.sources.read import read_fills

__all__ = ["Inputs", "ReadOptions", "list_files", "load_fills", "read_fills", "resolve"]
