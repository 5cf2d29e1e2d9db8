"""Judges, labels, failures, pairs, products, scales and judgments."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _keyed_table(name: str, key: dict[str, Any], required: dict[str, Any], *more: Any) -> None:
    op.create_table(
        name,
        *(sa.Column(column, kind, primary_key=True) for column, kind in key.items()),
        *(sa.Column(column, kind, nullable=False) for column, kind in required.items()),
        *more,
        sqlite_with_rowid=False,
    )


def upgrade() -> None:
    op.create_table(
        "judges",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False, unique=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("manifest", sa.JSON, nullable=False),
        sa.Column("canaries", sa.JSON),
        sa.Column("pinned", sa.Boolean, nullable=False),
        sa.Column("as_feature", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    label = {"judge_id": sa.Integer, "query_key": sa.Text, "product_hash": sa.BigInteger}
    _keyed_table("labels", label, {"logits": sa.LargeBinary})
    _keyed_table("failures", label, {"reason": sa.Text})
    _keyed_table(
        "pairs",
        {"judge_id": sa.Integer, **dict.fromkeys(["query", "market", "product_id"], sa.Text)},
        {"query_key": sa.Text, "product_hash": sa.BigInteger},
    )
    op.create_table(
        "products",
        sa.Column("market", sa.Text, primary_key=True),
        sa.Column("product_id", sa.Text, primary_key=True),
        sa.Column("fields", sa.JSON, nullable=False),
    )
    _keyed_table("scales", {"name": sa.Text}, {"definition": sa.JSON})
    _keyed_table(
        "judgments",
        dict.fromkeys(["scale", "query_key", "market", "product_id", "rater"], sa.Text),
        {"query": sa.Text, "level": sa.Double, "judged_at": sa.DateTime(timezone=True)},
        sa.Column("product_hash", sa.BigInteger),
        sa.Column("at_random", sa.Boolean, nullable=False),
    )
