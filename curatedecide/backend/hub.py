"""A model's files and revision, from the model hub, its cache or a local directory."""

import hashlib
from contextlib import suppress
from pathlib import Path

from curatedecide.errors import MemberError

LARGEST_HASHED_FILE = 1 << 26
# The hub's HTTP client raises OverflowError for a timeout above 2**31 milliseconds.
MAX_HUB_TIMEOUT_SECONDS = 2_000_000
HUB_TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
# Every model has one of these: a whole model, a PEFT adapter, or a sentence-transformers model with no transformer.
_ROOT_FILES = ("config.json", "adapter_config.json", "modules.json")


def limit_hub_timeouts() -> None:
    """Cap the hub client's timeouts, for the whole process, at a value that its HTTP client accepts."""
    from huggingface_hub import constants

    for name in HUB_TIMEOUT_VARIABLES:
        setattr(constants, name, min(getattr(constants, name), MAX_HUB_TIMEOUT_SECONDS))


def fetch_model_file(model: str, filename: str) -> Path | None:
    """Return one of a model's files, downloading it if necessary, or None if the model is known to have no such file.

    Fetch `config.json` first. That resolves the hub's latest commit, whose cached files then need no request.
    Raises `MemberError` if the file is not cached and the hub cannot say whether it exists.
    """
    if (directory := Path(model).expanduser()).is_dir():
        return directory / filename if (directory / filename).is_file() else None

    limit_hub_timeouts()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

    if filename != "config.json" and (cached := try_to_load_from_cache(model, filename)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(model, filename))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        # A mirror's 404 may lack the hub's headers. The client then reports it like an outage, and does not cache it.
        if isinstance(cause := error.__cause__, HfHubHTTPError) and cause.response.status_code == 404:
            _record_absence(model, filename)
            return None
        if _is_known_absent(model, filename):
            return None
        raise MemberError(
            model,
            f"{filename} is not in the cache, and the hub cannot be reached to fetch it; load the model once with "
            "access to the hub, or give the path of a complete copy",
        ) from error


def _get_absence_marker(model: str, filename: str) -> Path:
    """It is inside the model's cache directory, so that a copy of the cache has it. Raises OSError if there is none."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *model.split("/")]))
    return repository / ".curatedecide_absent" / (repository / "refs" / "main").read_text().strip() / filename


def _record_absence(model: str, filename: str) -> None:
    with suppress(OSError):  # The cache may be read-only.
        (marker := _get_absence_marker(model, filename)).parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _is_known_absent(model: str, filename: str) -> bool:
    """From an earlier 404, or from the file listing that `hf download` caches."""
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    with suppress(CachedRepoTreeNotFoundError):
        return all(file.path != filename for file in get_cached_repo_tree(model))
    with suppress(OSError):
        return try_to_load_from_cache(model, filename) is not None or _get_absence_marker(model, filename).exists()
    return False


def weights_identity(name: str, model: str) -> str:
    """A hub model's commit, or a digest of a directory: small files by content, large ones by size and date."""
    if (directory := Path(model).expanduser()).is_dir():
        digest = hashlib.sha256()
        for file in sorted(filter(Path.is_file, directory.iterdir())):
            status = file.stat()
            small = status.st_size <= LARGEST_HASHED_FILE
            digest.update(file.name.encode())
            digest.update(file.read_bytes() if small else f"{status.st_size} {status.st_mtime_ns}".encode())
        return digest.hexdigest()

    try:
        for filename in _ROOT_FILES:
            if path := fetch_model_file(model, filename):
                return f"{model} {path.parent.name}"
        raise FileNotFoundError(f"it has no {_ROOT_FILES[0]}")
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise MemberError(name, f"is neither a folder nor a model that the hub can serve ({reason})") from error
