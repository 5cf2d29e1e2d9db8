"""Open a store, and sum up what it holds."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Table, func, make_url, select
from sqlalchemy.exc import ArgumentError

from ...core.errors import InputError
from ...core.files.reader import naming
from ..cascade import AnyJudge, Cascade
from ..options import DEFAULT_STORE, without_password
from . import schema
from .cascaded import CascadeLabels
from .copying import copy_whole
from .database import LONGEST_KEY, Database
from .judges import StoredJudges
from .judgments import StoredJudgments
from .labels import StoredLabels
from .products import StoredProducts

StorePath = str | os.PathLike[str]


class Store:
    """A SQLite file or a PostgreSQL URL. Jobs, services and trainers can use it at once."""

    def __init__(self, location: StorePath = DEFAULT_STORE, *, create: bool = True) -> None:
        """Without `create`, a file that doesn't exist reads as an empty store."""
        self.location, self.path = os.fspath(location).removeprefix("sqlite:///"), None
        name = without_password(self.location)
        if "://" in self.location or not name:
            url = _postgres_url(self.location)
        else:
            self.path = Path(name).expanduser()
            if create:
                with naming(name):
                    self.path.parent.mkdir(parents=True, exist_ok=True)
            url = URL.create(
                "sqlite", database=str(self.path) if create or self.path.exists() else None
            )
        self._database = Database(url, name)
        self.judges = StoredJudges(self._database)
        self.products = StoredProducts(self._database)
        self.judgments = StoredJudgments(self._database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @property
    def longest_query(self) -> int:
        """In bytes."""
        return 10**9 if self._database.on_sqlite else LONGEST_KEY

    def labels(self, judge: AnyJudge) -> StoredLabels:
        if isinstance(judge, Cascade):
            first, last = judge.members
            return CascadeLabels(self._database, judge, self.judges.id_of(first), self.labels(last))
        return StoredLabels(self._database, judge, self.judges.id_of(judge))

    def copy_to(self, location: StorePath) -> dict[str, int]:
        """Copy everything into an empty store, or nothing. Returns each table's rows."""
        self._must_exist()
        with Store(location) as target:
            return copy_whole(self._database, target._database)

    def status(self) -> dict[str, Any]:
        self._must_exist()
        pinned = [judge.fingerprint for judge in self.judges.all(pinned=True)]
        judged = schema.judgments.c
        by_scale = select(
            judged.scale,
            func.count().label("judgments"),
            func.count(judged.query_key.distinct()).label("queries"),
            func.count(judged.rater.distinct()).label("raters"),
        ).group_by(judged.scale)
        with self._database.connect() as connection:

            def count(table: Table, judge: AnyJudge) -> int:
                rows = select(func.count()).select_from(table)
                return connection.scalar(rows.filter_by(judge_id=self.judges.id_of(judge))) or 0

            return {
                "store": self._database.name,
                "format_version": schema.REVISION,
                "bytes": self._database.size(),
                "judges": [
                    {
                        "judge": judge.name,
                        "source": judge.source,
                        "scale": judge.manifest.scale.name,
                        "pinned": judge.fingerprint in pinned,
                        "labels": count(schema.labels, judge),
                        "failed": count(schema.failures, judge),
                    }
                    for judge in self.judges.all()
                ],
                "judgments": [dict(row) for row in connection.execute(by_scale).mappings()],
            }

    def _must_exist(self) -> None:
        if self.path and not self.path.exists():
            raise InputError(f"{self.path}: no such store. `shelfjudge label` makes one.")


def _postgres_url(text: str) -> URL:
    with suppress(ArgumentError, ValueError):
        if (url := make_url(text)).get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    raise InputError("A store is a SQLite file's path, or postgresql://user@host/database.")
