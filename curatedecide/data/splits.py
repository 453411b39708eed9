"""Fetching a data set from the hub, and finding the files of one of its splits."""

import re
from collections.abc import Sequence
from pathlib import Path

from curatedecide.backend.hub import limit_hub_timeouts
from curatedecide.errors import InputError

SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv", ".json")
# test-00000-of-00002-1a2b, test/0000 and part-00000; but test_1 and test_2023 are splits of their own.
_SHARD = re.compile(r"[-_]\d+-of-\d+(?:-[0-9a-f]+)?$|(?:^|[-_/])(?:(?:part|shard|data)[-_])?0\d{3,}$")


class HubUnreachableError(InputError):
    """A data set could not be fetched from the hub."""


def download(repository: str, patterns: Sequence[str]) -> Path:
    limit_hub_timeouts()
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=list(patterns)))
    except Exception as error:
        reason = " ".join(str(error).split())[:150]
        raise HubUnreachableError(
            f"cannot fetch {repository} from the hub ({reason}); give --data a local copy"
        ) from error


def split_files(folder: Path, split: str) -> list[Path]:
    """The shards of one split of one configuration. Anything else that has the split's name is not merged in."""
    sets: dict[str, list[Path]] = {}
    for suffix in SUFFIXES:
        for path in sorted(folder.rglob(f"*{suffix}")):
            parts = path.relative_to(folder).with_suffix("").parts
            name = _SHARD.sub("", "/".join(parts))
            is_named = re.search(rf"(?<![^\W_]){split}(?![^\W_])", name if name else folder.name, re.IGNORECASE)
            if not is_named or any(part.startswith(".") for part in parts):
                continue
            shards = sets.setdefault(name, [])
            # The same set may be there in several formats.
            if not shards or shards[0].suffix == suffix:
                shards.append(path)
    if not sets:
        raise InputError(
            f"{folder} has no {split} split in Parquet, JSON or CSV; name a file, or on the hub another @SPLIT"
        )
    exact = [name for name in sets if name.rpartition("/")[2] == split]
    if len(exact) == 1 and all(name.startswith(exact[0]) for name in sets):
        return sets[exact[0]]
    if len(sets) > 1:
        raise InputError(
            f"{folder} has several configurations or {split} splits ({', '.join(list(sets)[:30])}); name one's file "
            "or folder, or on the hub hub:OWNER/NAME/CONFIG@SPLIT"
        )
    return next(iter(sets.values()))
