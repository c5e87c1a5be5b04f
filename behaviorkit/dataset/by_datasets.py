"""Having `datasets` itself read a table, as it does for users. That keeps every option and type of a card."""

import glob
import hashlib
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import FileError, first_cause
from behaviorkit.base.work import cached
from behaviorkit.dataset.card import CARD, join_front
from behaviorkit.files.opening import InputFile, sha256
from behaviorkit.files.tables import ParquetTable, Scan
from behaviorkit.files.writing import yaml_text

_SETTINGS_OF_DATASETS = threading.Lock()


@contextmanager
def loaded(source: str | Mapping[str, Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """What `load_dataset` gives for a folder, a repo, or the keys of a card. It prints nothing, and keeps no cache."""
    import datasets

    with _SETTINGS_OF_DATASETS, output.scratch_folder() as scratch:
        if not isinstance(source, str):
            output.write_text(scratch / "card" / CARD, join_front(yaml_text(source), ""))
            source = str(scratch / "card")
        counted, bars = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS, datasets.is_progress_bar_enabled()
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # else `datasets` may report the load to its own server
        datasets.disable_progress_bars()
        verbosity = datasets.logging.get_verbosity()
        datasets.logging.set_verbosity(datasets.logging.CRITICAL)
        try:
            # Rows are kept in memory, since Windows cannot delete the cache while its files are mapped.
            cache = str(scratch / "cache")
            yield datasets.load_dataset(source, *arguments, cache_dir=cache, keep_in_memory=True, **options)
        finally:
            datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counted
            datasets.logging.set_verbosity(verbosity)
            if bars:
                datasets.enable_progress_bars()


@dataclass
class ReadByDatasets(ParquetTable):
    """A text table whose rows are those that `datasets` gave. `file` is a Parquet copy of them, in its cache."""

    card: str = ""
    """What the card says of the table, as JSON."""

    @classmethod
    def of(cls, file: InputFile, stated: Mapping[str, Any]) -> "ReadByDatasets":
        """`stated` has the config's options, and perhaps its `dataset_info`."""
        import datasets

        file.require_promised_gzip()
        file.is_gzipped()  # which refuses a Git LFS pointer
        card = json.dumps(stated, default=str)
        key = hashlib.sha256(repr((datasets.__version__, file.path.name, sha256(file.path), card)).encode())
        copy = Path(datasets.config.HF_DATASETS_CACHE, "behaviorbench", f"{key.hexdigest()[:32]}.parquet")
        if not copy.exists():
            config = {"config_name": "default", "data_files": glob.escape(str(file.path)), **stated}
            keys = {"dataset_info": config.pop("dataset_info", []), "configs": [config]}
            with output.whole_file(copy) as scratch:
                try:
                    with loaded(keys) as splits:
                        splits["train"].to_parquet(scratch)
                except Exception as error:
                    if output.is_disk_full(error):
                        raise
                    reason = f"load_dataset cannot read it as the card says: {first_cause(error).rstrip('.')}"
                    raise FileError(
                        file, reason, "Correct the file, or its options and features in the card."
                    ) from None
        return cls(InputFile(copy), card=card)

    @property
    def options(self) -> tuple[object, ...]:
        return (self.card,)

    @cached
    def scan(self) -> Scan:
        return replace(ParquetTable(self.file).scan, footer=None, is_plain=False)
