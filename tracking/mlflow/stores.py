"""MLflow stores: their URIs, the secrets in those, and local stores that have been moved."""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from feint.tracking.folder.claims import RUNS

ARTIFACTS = "mlflow-artifacts"  # the folder beside a local store


def local_store(uri: str) -> Path | None:
    """The file that a tracking URI names, if it is a SQLite store's."""
    return Path(uri.removeprefix("sqlite:///")).resolve() if uri.startswith("sqlite:///") else None


def store_uri(given: str | None) -> str:
    """The tracking URI in force."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI")
    database = local_store(uri) if uri else (RUNS / "mlflow.db").resolve()
    return f"sqlite:///{database}" if database else str(uri)


def secrets_in(uri: str) -> list[str]:
    """What may be secret. The URI is not parsed: a password may hold any of its separators."""
    if local_store(uri):
        return []
    rest = re.sub(r"^[\w+]+://", "", uri)
    return [part for part in (rest.rpartition("@")[0], *re.findall(r"(?s)[?#;](.*)", rest)) if part]


def with_quoted_password(uri: str) -> str:
    """A server's URI, where a password as it was typed would be read as part of the address."""
    match = re.fullmatch(r"(?s)(https?://[^:/\[]*:)(?!\d+/)(.*)(@[^@]*)", uri)
    return match[1] + quote(match[2], safe="%") + match[3] if match else uri


def without_secrets(text: str, uri: str) -> str:
    """A library's message. Libraries cut secrets up and encode them, so each word is hidden too."""
    given = [os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")]
    for secret in filter(None, secrets_in(uri) + given):
        forms = secret, unquote(secret), quote(secret, "%", errors="replace"), ascii(secret)[1:-1]
        words = {*forms, *re.findall(r"[^\W_]+", " ".join(forms))}
        choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        text = re.sub(rf"(?i)(?<![^\W_])(?:{choices})(?![^\W_])", "***", text)
    return re.sub(r"\*\*\*(?:\S*\*\*\*)?", "***", text)


def follow_move(database: Path) -> None:
    """Point a local store that was moved or copied at the artifacts that came with it.

    MLflow stores absolute paths, and has no call that changes them.
    """
    here = database.parent / ARTIFACTS
    with (
        suppress(sqlite3.DatabaseError),  # it is read-only, or MLflow will say what is wrong
        closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as store,
        store,
    ):
        elsewhere = store.execute(
            "SELECT experiment_id, artifact_location FROM experiments "
            "WHERE artifact_location LIKE ? AND artifact_location != ?",
            (f"file://%/{ARTIFACTS}", here.as_uri()),
        )
        for experiment, location in elsewhere.fetchall():
            old = Path(unquote(urlsplit(location).path)).parent
            runs = store.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", (experiment,))
            if old.exists() and not any((here / run).exists() for (run,) in runs.fetchall()):
                continue  # its artifacts are kept apart from the store
            store.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                (here.as_uri(), experiment),
            )
            store.execute(
                "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) "
                "WHERE experiment_id = ?",
                (location, here.as_uri(), experiment),
            )
            store.execute(
                "UPDATE tags SET value = replace(value, ?, ?) WHERE key = 'feint.run' "
                "AND run_uuid IN (SELECT run_uuid FROM runs WHERE experiment_id = ?)",
                (f"{old}/", f"{database.parent}/", experiment),
            )
