from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import reference


@dataclass
class Raw:
    fills: list
    markets: list
    file: Path
    markets_file: Path

    @property
    def arguments(self):
        return ["build", self.file, "--markets", self.markets_file]


@pytest.fixture
def raw(tmp_path):
    fills, markets = reference.random_fills(7, count=500)
    written = (
        reference.write_fills(tmp_path / "raw/fills.csv", fills),
        reference.write_markets(tmp_path / "raw/markets.csv", markets),
    )
    return Raw(fills, markets, *written)
