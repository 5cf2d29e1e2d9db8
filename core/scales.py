"""Scales: the grades that raters and judges choose from, and what each is worth."""

import re
import tomllib
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from .errors import InputError
from .records import Record

MOST_GRADES = 26  # an LLM judge answers with one letter


class Grade(Record):
    name: str = Field(min_length=1)
    description: str
    value: float = Field(ge=0, le=1)  # what the grade adds to C
    gain: float = Field(ge=0, allow_inf_nan=False)  # what it adds to nDCG
    aliases: tuple[str, ...] = ()


class Scale(Record):
    """Grades from worst to best. A grade's level is its place, and its number is `lowest` more."""

    name: str
    grades: tuple[Grade, ...] = Field(min_length=2, max_length=MOST_GRADES)
    lowest: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(a.value >= b.value or a.gain > b.gain for a, b in pairwise(self.grades)):
            raise ValueError("list the grades from worst to best, with rising values and gains")
        if len({name.casefold() for name in self.names}) < len(self.grades):
            raise ValueError("two grades have the same name")
        return self

    @property
    def names(self) -> list[str]:
        return [grade.name for grade in self.grades]

    @property
    def values(self) -> list[float]:
        return [grade.value for grade in self.grades]

    @property
    def gains(self) -> list[float]:
        return [grade.gain for grade in self.grades]

    def level(self, spelling: str) -> float | None:
        """The level of a grade's name, alias or number, or None if it isn't on this scale."""
        number = parse_number(spelling)
        wanted = spelling.strip().casefold() if number is None else f"{number:g}"
        for level, grade in enumerate(self.grades):
            if wanted in (name.casefold() for name in (grade.name, *grade.aliases)):
                return float(level)
        if number is not None and 0 <= number - self.lowest <= len(self.grades) - 1:
            return number - self.lowest
        return None

    def spell(self, level: float) -> str:
        """The grade's name, or its number where the level lies between grades."""
        return self.names[int(level)] if level == int(level) else f"{level + self.lowest:.10g}"

    def describe_gains(self) -> str:
        return ", ".join(f"{grade.name} {grade.gain:g}" for grade in reversed(self.grades))


def parse_number(text: str) -> float | None:
    """A plain number, with a decimal point or comma."""
    text = text.strip().replace(",", ".")
    return float(text) if re.fullmatch(r"[+-]?\d*\.?\d+([eE][+-]?\d{1,2})?", text) else None


def _even(name: str, descriptions: dict[str, str], lowest: int = 0) -> Scale:
    top = len(descriptions) - 1
    grades = (
        Grade(name=grade, description=text, value=level / top, gain=level)
        for level, (grade, text) in enumerate(descriptions.items())
    )
    return Scale(name=name, grades=tuple(grades), lowest=lowest)


_UNRELATED = "it is not what the shopper is looking for"
_EXACT = "it is what the query asks for, and meets every requirement in it"
_PARTLY = "it misses a requirement of the query, but could be used instead"
_ACCESSORY = "it does not meet the query, but could be used with a product that does"

ESCI = Scale(
    name="esci",
    grades=(
        Grade(name="irrelevant", description=_UNRELATED, value=0, gain=0, aliases=("i",)),
        Grade(name="complement", description=_ACCESSORY, value=0.1, gain=0.01, aliases=("c",)),
        Grade(name="substitute", description=_PARTLY, value=0.5, gain=0.1, aliases=("s", "10")),
        Grade(name="exact", description=_EXACT, value=1, gain=1, aliases=("e", "100")),
    ),
)
BUILT_IN = {
    scale.name: scale
    for scale in (
        ESCI,
        _even("wands", {"irrelevant": _UNRELATED, "partial": _PARTLY, "exact": _EXACT}),
        _even("binary", {"irrelevant": _UNRELATED, "relevant": "it is what the query asks for"}),
        _even("0-3", {"0": _UNRELATED, "1": "it is loosely related", "2": _PARTLY, "3": _EXACT}),
    )
}


def load_scale(source: "str | Path | Scale") -> Scale:
    """A built-in scale, a range of numbers such as `1-5`, or a TOML file."""
    if isinstance(source, Scale):
        return source
    name = str(source)
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    if ends := re.fullmatch(r"(\d+)-(\d+)", name):
        low, high = map(int, ends.groups())
        if not 0 < high - low < MOST_GRADES:
            raise InputError(f"A scale has 2 to {MOST_GRADES} grades, and {name} does not.")
        between = {str(n): f"it is a {n} out of {high} match" for n in range(low + 1, high)}
        return _even(name, {str(low): _UNRELATED, **between, str(high): _EXACT}, low)
    if not Path(name).is_file():
        raise InputError(
            f"Unknown scale {name!r}. Give {', '.join(BUILT_IN)}, a range such as 1-5, "
            "or a TOML file."
        )
    try:
        fields = tomllib.loads(Path(name).read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{name} is not valid TOML: {error}") from None
    return Scale.parse({"name": Path(name).stem, **fields}, name)


def infer_scale(spellings: Iterable[str]) -> Scale:
    """The built-in scale that knows the most of these grades; for numbers, 0 up to the highest."""
    spellings = set(spellings)
    numbers = {parse_number(spelling) for spelling in spellings}
    if None in numbers or not numbers or (100 in numbers and numbers <= {0, 1, 10, 100}):
        return max(
            BUILT_IN.values(), key=lambda s: sum(s.level(text) is not None for text in spellings)
        )
    top = max(number or 0 for number in numbers)
    return load_scale("binary" if top <= 1 else f"0-{min(int(-(-top // 1)), MOST_GRADES - 1)}")
