"""The base of records that are saved in files: frozen, and strict about unknown keys."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, fields: Any, origin: object) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or cls.__name__.lower()
            raise InputError(f"{origin}: {place}: {first['msg']}.") from None

    @classmethod
    def read_versioned(cls, path: Path, version: int) -> Self:
        fields = read_json_object(path)
        if fields.get("format_version") != version:
            raise InputError(
                f"{path} has format version {fields.get('format_version')}, and this release "
                f"reads {version}. Upgrade shelfjudge."
            )
        return cls.parse(fields, path)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} can't be read: {error}") from None
