"""Keeping keys and passwords out of names, files and errors."""

import hashlib
import re
from collections.abc import Iterable

# Greedy up to the last @ before the next URL, since people leave @ and / in passwords unescaped.
_CREDENTIALS = re.compile(r"(?<=://)(?:(?!://)\S)*@(?!\w+://)")
_QUERY = re.compile(r"(://(?:(?!://)[^\s?,])*)\?([^\s,]*)")
_SECRET_PARAMETER = re.compile(r"key|token|secret|passw|pwd|sig|auth|credential|^code$", re.IGNORECASE)
_PUBLIC_PARAMETERS = frozenset(("api-version", "adapter", "deployment", "model", "revision", "variant", "version"))
HIDDEN = "hidden-"
SHORTEST_SECRET = 4


def without_credentials(text: str) -> str:
    """The text with the user, the password and any secret in the query taken out of each URL in it."""
    return _QUERY.sub(_public_query, _CREDENTIALS.sub("", text)) if "://" in text else text


def _public_query(found: re.Match[str]) -> str:
    """A parameter that we do not know may be a secret, or may choose the model. Its digest is safe either way."""
    kept = []
    for parameter in filter(None, found[2].split("&")):
        name, equals, value = parameter.partition("=")
        if not value.strip("="):
            name, equals, value = "", "", parameter
        if name.lower() in _PUBLIC_PARAMETERS or value.startswith(HIDDEN):
            kept.append(parameter)
        elif not _SECRET_PARAMETER.search(name):
            kept.append(f"{name}{equals}{HIDDEN}{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:6]}")
    return f"{found[1]}?{'&'.join(kept)}" if kept else found[1]


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    """Servers echo keys in their errors."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return without_credentials(text)
