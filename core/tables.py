"""The tables that stages pass each other, and the other names that their columns go by."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .errors import InputError

# Where a row came from, for messages. The reader adds these to every table.
FILE, ROW = "_file", "_row"

# A column's aliases. Those after the bar are vague, and count only when no other is there.
_KEYS = {
    "query": "search_term query_text user_query search_query query_string | keyword keywords q",
    "product_id": "docid document_id asin item_id object_id | sku handle id doc product",
    "market": "product_locale locale marketplace",
}
PRODUCT_FIELDS = {
    "title": "product_title product_name item_name item_title | name",
    "brand": "product_brand brand_name | vendor manufacturer",
    "color": "colour product_color product_color_name",
    "category": "product_class product_category | product_type type categories category_hierarchy",
    "bullet_points": "product_bullet_point bullet_point bullets product_features features",
    "description": "product_description body_html",
}
_QUERY_IDS = {"query": _KEYS["query"] + " query_id qid topic"}
_GRADE = "esci_label rating judgment judgement relevance_grade | label relevance rel score"


def fold(name: str) -> str:
    """`Product ID`, `productId` and `product_id` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Table:
    name: str
    required: tuple[str, ...]
    aliases: Mapping[str, str]

    def with_fields(self, fields: Sequence[str]) -> "Table":
        """This table with a judge's product fields: the first must be there, and the rest may."""
        aliases = {**self.aliases, **{name: self.aliases.get(name, "") for name in fields}}
        return Table(self.name, (*self.required, fields[0]), aliases)

    def candidates(self, names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[str]]:
        """For each of our columns that `names` holds, the names that fit it best."""
        folded = [(name, fold(name)) for name in names]
        found = {
            column: named
            for column, wanted in chosen.items()
            if column in self.aliases and (named := [n for n, f in folded if f == fold(wanted)])
        }
        for tier in range(3):
            for column, aliases in self.aliases.items():
                taken = {name for named in found.values() for name in named}
                spellings = [column, *aliases.split("|"), ""][tier].split()
                named = [n for s in spellings for n, f in folded if f == fold(s) and n not in taken]
                if named and column not in found:
                    found[column] = [column] if named.count(column) == 1 else named
        return found

    def missing(self, names: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
        found = self.candidates(names, chosen)
        return [column for column in self.required if column not in found]

    def match(self, names: Sequence[str], chosen: Mapping[str, str], origin: str) -> dict[str, str]:
        """Our name for each column that we know, mapped to the file's."""
        if missing := self.missing(names, chosen):
            has_ids = missing[0] == "query" and "queryid" in map(fold, names)
            fix = "--queries FILE gives the ids' text" if has_ids else f"--column {missing[0]}=NAME"
            if missing == ["title"] and self.name != "catalog":
                fix = f"--catalog FILE, or {fix}"
            shown = ", ".join(name[:40] for name in names[:30]) or "none"
            raise InputError(
                f"{origin}: no {' or '.join(missing)} column for the {self.name} table. "
                f"Its columns are: {shown}. Use {fix}."
            )
        found = self.candidates(names, chosen)
        for column in self.required:
            if len(found[column]) > 1:
                raise InputError(
                    f"{origin}: {' and '.join(found[column])} could each be the {column} column. "
                    f"Rename one, or choose with --column {column}=NAME."
                )
        return {column: named[0] for column, named in found.items()}


CATALOG = Table(
    "catalog",
    ("product_id",),
    {"product_id": _KEYS["product_id"], "market": _KEYS["market"], **PRODUCT_FIELDS},
)
PAIRS = Table("pairs", ("query", "product_id"), {**_KEYS, **PRODUCT_FIELDS})
JUDGMENTS = Table(
    "judgments",
    ("query", "product_id", "grade"),
    {**PAIRS.aliases, "grade": _GRADE, "rater": "annotator assessor rater_id user_email"}
    | {"at_random": ""},
)
# Evaluation only matches queries up, so their ids do as well as their text.
GRADES = replace(JUDGMENTS, aliases={**JUDGMENTS.aliases, **_QUERY_IDS, "judge": ""})
RUN = Table(
    "run",
    ("query", "product_id", "score"),
    {**_KEYS, **_QUERY_IDS, "score": "relevance | prediction similarity"}
    | {"judge": "", "trained_on": ""},
)
QUERIES = Table("queries", ("query_id", "query"), {"query_id": "qid topic | id", **_KEYS})
LOGGED = Table("features", ("query", "product_id"), _KEYS)
COUNTS = ["impressions", "clicks", "carts", "purchases"]  # daily counts have these, not actions
EVENTS = Table(
    "events",
    ("timestamp", "product_id"),
    {
        **_KEYS,
        "timestamp": "event_time event_timestamp created_at | time ts datetime date day",
        "user_id": "client_id visitor_id customer_id | session_id user",
        "search_id": "query_id request_id",
        "scenario": "",
        "position": "ordinal | rank pos",
        "action": "action_name event_type event_name | event",
        **dict.fromkeys(COUNTS, ""),
    },
)
CANDIDATES = Table(
    "candidates",
    ("search_id", "product_id", "stage"),
    {name: EVENTS.aliases[name] for name in ("search_id", "product_id")}
    | {"stage": "", "p_click": "pctr", "p_purchase": ""},
)
# Only an unmistakable column may turn a list of queries into a list of candidates.
SELECTIONS = Table(
    "queries",
    ("query",),
    {"query": _KEYS["query"], "product_id": _KEYS["product_id"].partition("|")[0] + " sku"}
    | {"search_id": "", "history": ""},
)
