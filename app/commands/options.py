"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Annotated, Any, get_args

from typer import Option

from ... import labeling

Catalog = Annotated[str | None, Option(help="The products, where the pairs hold only their ids.")]
StoreOption = Annotated[str, Option(help="The label store: a SQLite file or a PostgreSQL URL.")]
ScaleOption = Annotated[str | None, Option(help="The grades' scale. Inferred if not given.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
JudgesStore = Annotated[str, Option(help="The store that knows a judge's training queries.")]


def trained_on(store: str) -> Callable[[str], Collection[str]]:
    def queries(name: str) -> Collection[str]:
        with labeling.Store(store, create=False) as opened:
            return opened.judges.training_queries(name)

    return queries


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each dataclass parameter into an option for each of its fields.

    A field that the command names itself, as `judge show J` does, takes that value.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    flat = {name: p for name, p in parameters.items() if name not in groups}
    own = set(flat)
    for title, group in groups.items():
        for field in fields(group):
            kind, text = get_args(field.type)
            many = kind == Sequence[str]
            option = Option(help=text, rich_help_panel=title.capitalize())
            annotation = Annotated[(list[str] if many else kind, option)]
            default = [] if many else field.default
            default = inspect.Parameter.empty if default is MISSING else default
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameter = inspect.Parameter(
                field.name, keyword, default=default, annotation=annotation
            )
            flat.setdefault(field.name, parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values[field.name] for field in fields(group)})
            for name, group in groups.items()
        }
        command(**{name: values[name] for name in own}, **built)

    vars(run)["__signature__"] = inspect.Signature(list(flat.values()))
    run.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return run
