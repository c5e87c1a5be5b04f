import errno
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from behaviorkit.files import writing


def texts(count):
    rng = np.random.default_rng(0)
    return pa.table({"text": [rng.bytes(500).hex() for _ in range(count)]})


def write(folder, rows):
    return [folder / path for path in writing.write_shards(folder, "rows", rows.schema, [rows], ["text"])]


def test_row_groups_and_shards_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "ROW_GROUP_BYTES", 50_000)
    monkeypatch.setattr(writing, "SHARD_BYTES", 100_000)
    rows = texts(1000)
    paths = write(tmp_path, rows)
    assert pa.concat_tables(map(pq.read_table, paths)) == rows
    assert len(paths) > 2
    for path in paths:
        metadata = pq.read_metadata(path)
        assert path.stat().st_size < 150_000
        assert all(metadata.row_group(number).total_byte_size < 51_000 for number in range(metadata.num_row_groups))


def test_a_row_added_at_the_start_leaves_most_bytes_as_they_were(tmp_path):
    rows = texts(20_000)
    old, new = (write(tmp_path / name, table)[0].read_bytes() for name, table in (("old", rows[1:]), ("new", rows)))
    windows = [new[start : start + 4096] for start in range(0, len(new), len(new) // 40)]
    assert sum(window in old for window in windows) > 0.7 * len(windows)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs the device that is always full")
def test_a_full_disk_is_an_error_and_no_abort():
    rows = texts(5000)
    with pytest.raises(OSError) as raised, writing.ShardWriter(lambda number: Path("/dev/full"), rows.schema) as writer:
        writer.write(rows)
    assert raised.value.errno == errno.ENOSPC
