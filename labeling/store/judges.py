"""The judges that a store has labels from."""

import logging
from pathlib import Path

from sqlalchemy import delete, select, update

from ...core.errors import InputError
from ..cascade import AnyJudge, Cascade, CascadeManifest
from ..judge import Judge
from ..manifest import Canaries, Manifest
from .database import Database, patient
from .schema import failures, judges, labels, pairs

log = logging.getLogger(__name__)

_PRUNED_AT_ONCE = 2000  # queries; other writers wait for no longer than that takes


class StoredJudges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, **flags: bool) -> list[AnyJudge]:
        query = select(judges).order_by(judges.c.id)
        with self._database.connect() as connection:
            rows, name = connection.execute(query.filter_by(**flags)), self._database.name
            return [
                Cascade(row.source, CascadeManifest.parse(row.manifest, name))
                if row.manifest["kind"] == "cascade"
                else Judge(row.source, Manifest.parse(row.manifest, name), row.fingerprint)
                for row in rows
            ]

    def find(self, name: str | None) -> AnyJudge | None:
        """By name, source or fingerprint; with no name, the pinned judge or the only one."""
        if name is None:
            found = self.all(pinned=True) or self.all(as_feature=False)
        else:
            sources = name, str(Path(name).expanduser().resolve())
            found = [
                judge
                for judge in self.all()
                if judge.source in sources
                or name in (judge.name, Path(judge.source).name)
                or (len(name) >= 6 and judge.fingerprint.startswith(name))
            ]
        if len(found) > 1:
            raise InputError(
                f"{self._database.name} has several judges: {', '.join(j.name for j in found)}. "
                "Name one in full, or pin one with `shelfjudge judge use`."
            )
        return found[0] if found else None

    def get(self, name: str | None) -> AnyJudge:
        if judge := self.find(name):
            return judge
        known = ", ".join(judge.name for judge in self.all()) or "none"
        raise InputError(f"{self._database.name} has no judge {name or 'yet'}. It has: {known}.")

    def training_queries(self, name: str) -> tuple[str, ...]:
        """What the judge named in a labels table learnt from, for evaluation to leave out."""
        fingerprint = name.rpartition("@")[2]
        for judge in self.all():
            if judge.fingerprint[:12] == fingerprint:
                return judge.manifest.training_queries
        log.info(f"{self._database.name} doesn't know {name}, so no training query is left out.")
        return ()

    @patient
    def id_of(self, judge: AnyJudge) -> int | None:
        with self._database.connect() as connection:
            return connection.scalar(select(judges.c.id).filter_by(fingerprint=judge.fingerprint))

    @patient
    def add(self, judge: AnyJudge, pin: bool = False, as_feature: bool = False) -> None:
        """Also notes where a known judge has moved to, and its latest calibration."""
        if isinstance(judge, Cascade):
            for member in judge.members:
                self.add(member, as_feature=True)
        manifest = judge.manifest.model_dump(mode="json")
        latest = {"source": judge.source, "manifest": manifest, "as_feature": as_feature}
        row = self._database.insert(judges).values(
            fingerprint=judge.fingerprint, pinned=False, **latest
        )
        # A ranker's or a cascade's copy of a judge doesn't take the judge's place.
        where = judges.c.as_feature if as_feature else None
        with self._database.write() as connection:
            connection.execute(
                row.on_conflict_do_update(index_elements=["fingerprint"], set_=latest, where=where)
            )
            if pin:
                same = judges.c.fingerprint == judge.fingerprint
                connection.execute(update(judges).values(pinned=same))

    @patient
    def canaries(self, judge: Judge) -> Canaries | None:
        query = select(judges.c.canaries).filter_by(fingerprint=judge.fingerprint)
        with self._database.connect() as connection:
            return connection.scalar(query)

    @patient
    def keep_canaries(self, judge: Judge, values: Canaries) -> None:
        query = update(judges).filter_by(fingerprint=judge.fingerprint, canaries=None)
        with self._database.write() as connection:
            connection.execute(query.values(canaries=values))

    def prune(self, judge: AnyJudge) -> int:
        """Forget a judge, and say how many labels went. Human judgments stay."""
        number, removed = self.id_of(judge), 0
        for table in (pairs, failures, labels):
            query = list(table.primary_key)[1]
            some = select(query).distinct().filter_by(judge_id=number).limit(_PRUNED_AT_ONCE)
            statement = delete(table).filter_by(judge_id=number).where(query.in_(some))
            while True:
                with self._database.write() as connection:
                    count = connection.execute(statement).rowcount
                removed += count if table is labels else 0
                if not count:
                    break
        with self._database.write() as connection:
            connection.execute(delete(judges).filter_by(id=number))
        return removed
