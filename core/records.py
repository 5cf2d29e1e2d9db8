"""The base of records that are saved in files: frozen, and strict about unknown keys."""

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

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)
