"""The store's tables as they are today. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0001"  # the format version: the last migration's

metadata = MetaData()

judges = Table(
    "judges",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("fingerprint", Text, nullable=False, unique=True),
    Column("source", Text, nullable=False),
    Column("manifest", JSON, nullable=False),
    Column("canaries", JSON(none_as_null=True)),  # from an untrained judge's first use
    Column("pinned", Boolean, nullable=False),
    Column("as_feature", Boolean, nullable=False),  # only rankers or cascades have used it
    sqlite_autoincrement=True,
)

# Keyed by content: two ids with one text share a row, and an edited title gets a new one.
labels = Table(
    "labels",
    metadata,
    Column("judge_id", Integer, primary_key=True),
    Column("query_key", Text, primary_key=True),
    Column("product_hash", BigInteger, primary_key=True),
    Column("logits", LargeBinary, nullable=False),  # little-endian float32
    sqlite_with_rowid=False,
)

failures = Table(
    "failures",
    metadata,
    Column("judge_id", Integer, primary_key=True),
    Column("query_key", Text, primary_key=True),
    Column("product_hash", BigInteger, primary_key=True),
    Column("reason", Text, nullable=False),
    sqlite_with_rowid=False,
)

# The label that each pair, as users name it, had when it was last asked for.
pairs = Table(
    "pairs",
    metadata,
    Column("judge_id", Integer, primary_key=True),
    Column("query", Text, primary_key=True),
    Column("market", Text, primary_key=True),  # empty where there is none
    Column("product_id", Text, primary_key=True),
    Column("query_key", Text, nullable=False),
    Column("product_hash", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Each product as the service last saw it.
products = Table(
    "products",
    metadata,
    Column("market", Text, primary_key=True),
    Column("product_id", Text, primary_key=True),
    Column("fields", JSON, nullable=False),
)

scales = Table(
    "scales",
    metadata,
    Column("name", Text, primary_key=True),
    Column("definition", JSON, nullable=False),
)

judgments = Table(
    "judgments",
    metadata,
    Column("scale", Text, primary_key=True),
    Column("query_key", Text, primary_key=True),
    Column("market", Text, primary_key=True),
    Column("product_id", Text, primary_key=True),
    Column("rater", Text, primary_key=True),
    Column("query", Text, nullable=False),
    Column("level", Double, nullable=False),
    Column("product_hash", BigInteger),  # of the default fields, where the product was known
    Column("at_random", Boolean, nullable=False),  # drawn uniformly, so fit for an audit
    Column("judged_at", DateTime(timezone=True), nullable=False),
    sqlite_with_rowid=False,
)
