import gzip
import json
from pathlib import Path

import datasets
import polars as pl
import pytest
import xlsxwriter

from shelfjudge.core.errors import InputError
from shelfjudge.core.events import read_log
from shelfjudge.core.files.reader import Reader
from shelfjudge.core.judgments import Judgments
from shelfjudge.core.numbers import as_number
from shelfjudge.core.options import Reading
from shelfjudge.core.products import DEFAULT_FIELDS, read_with_products
from shelfjudge.core.tables import GRADES, JUDGMENTS, PAIRS, ROW
from shelfjudge.eval import evaluate_agreement

CLEAN = "query,product_id,grade\ncafé table,007,exact\nNA,1.10,irrelevant\n"
ROWS = [("café table", "007", "exact"), ("NA", "1.10", "irrelevant")]
FRAME = pl.DataFrame(ROWS, ["query", "product_id", "grade"], orient="row")


def read(source, table=JUDGMENTS, **options):
    with Reader(Reading(**options)) as reader:
        return reader.read(source, table).frame.select(table.required).collect().rows()


def saved(content, name="in.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n", "\n\n,,\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        "Ratings, March\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("query,product_id,grade", "Search Term, Product ID ,RATING"),
        CLEAN.replace("NA,", "query,product_id,grade\nNA,"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    assert read(saved(content)) == ROWS


def test_every_format_and_object_reads_the_same():
    FRAME.write_parquet("in.parquet")
    FRAME.write_ndjson("in.jsonl")
    FRAME.write_json("in.json")
    saved(json.dumps({"rows": FRAME.to_dicts()}, indent=1), "wrapped.json")
    saved(gzip.compress(CLEAN.encode()), "in.CSV.gz")
    with xlsxwriter.Workbook("in.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet()
        for number, row in enumerate([["March"], [], FRAME.columns, *ROWS]):
            sheet.write_row(number, 0, row)
    objects = [FRAME, FRAME.lazy(), FRAME.to_pandas(), FRAME.to_arrow(), FRAME.to_dicts()]
    for source in [*Path().iterdir(), *objects, datasets.Dataset.from_list(FRAME.to_dicts())]:
        assert read(source) == ROWS, source


def test_shards_are_read_in_order_whatever_their_spelling():
    Path("shards").mkdir()
    FRAME[:1].write_parquet("shards/part-0.parquet")
    FRAME[1:].rename({"product_id": "asin"}).write_csv("shards/part-1.csv")
    saved("", "shards/_SUCCESS")
    assert read("shards") == read("shards/part-*") == ROWS


def test_whole_numbers_as_ids_lose_no_digit_and_gain_no_point():
    frame = pl.DataFrame({"query": "q", "product_id": [7.0, 123456789012345.0, None]})
    assert [row[1] for row in read(frame, PAIRS)] == ["7", "123456789012345", None]


def test_rows_are_numbered_by_line_and_an_inch_mark_is_text():
    text = 'Title\nquery,product_id\n"two\nlines",a\n\n27" desk,b\n'
    frame = Reader().read(saved(text), PAIRS).frame.collect()
    assert frame.select("query", ROW).rows() == [("two\nlines", 3), ('27" desk', 6)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "query,grade\na,b\n", "in.csv: no product_id column.*query, grade"),
        ("in.csv", CLEAN + "desk, oak,3,exact\n", "row 4: 4 values under 3 columns"),
        ("in.csv", CLEAN + '"desk,3,exact\nx,y,z\n', "row 4: .*quote"),
        ("in.csv", "query,asin,docid,grade\n", "could each be the product_id column"),
        ("in.csv", "query,product_id,grade,grade\n", "could each be the grade column"),
        ("in.csv", "query_id,product_id,grade\n1,2,3\n", "--queries"),
        ("in.csv", "\n", "is empty"),
        (
            "in.csv",
            (CLEAN + "机の上のライト,1,exact\n" * 9).encode("shift_jis", "replace"),
            "--encoding",
        ),
        ("in.csv.gz", gzip.compress(CLEAN.encode())[:-12], "in.csv.gz"),
        ("in.jsonl", '{"query": "a"}\n{"query": \n', "row 2: not JSON"),
        ("in.json", "[" * 100_000, "nested too deeply"),
        ("in.parquet", CLEAN, "in.parquet"),
        ("in.xlsx", CLEAN, "not a workbook"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused_with_its_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content, name))


def test_options_settle_columns_encodings_and_query_ids():
    other = saved(CLEAN.replace("query", "Suchwort").encode("cp850"))
    assert read(other, column=["query=suchwort"], encoding="cp850") == ROWS
    with pytest.raises(InputError, match="matches no column"):
        read(FRAME, column=["title=Name"])
    queries = saved("query_id\tquery\n0\tcafé table\n1\tNA\n", "query.csv")
    labels = saved("id\tquery_id\tproduct_id\tlabel\n5\t0\t007\texact\n6\t1\t1.10\tirrelevant\n")
    assert read(labels, queries=queries) == ROWS
    assert read(saved("1 0 p7 2\n", "in.qrels"), queries=queries) == [("NA", "p7", "2")]


@pytest.mark.parametrize(
    ("grades", "scale", "levels"),
    [
        (["E", "substitute"], "esci", [3, 2]),
        (["Exact", "Partial"], "wands", [2, 1]),
        (["100.000", "10", "1", "0"], "esci", [3, 2, 1, 0]),
        (["3.0", "1,5"], "0-3", [3, 1.5]),
        (["0", "0.7"], "binary", [0, 0.7]),
    ],
)
def test_the_scale_is_inferred_from_the_grades(grades, scale, levels):
    frame = pl.DataFrame({"query": "q", "product_id": "p", "grade": grades})
    judgments = Judgments.of(Reader().read(frame, GRADES))
    assert (judgments.scale.name, judgments.frame["level"].to_list()) == (scale, levels)


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["$1,299.50", "1,299", "0.125", "n/a"], [1299.5, 1299, 0.125, None]),
        (["1.299,5 €", "1,299", "1.299", "7"], [1299.5, 1.299, 1299, 7]),
        (["0,875", "2,125"], [0.875, 2.125]),
    ],
)
def test_a_column_settles_its_separators(texts, numbers):
    frame = pl.DataFrame({"price": texts})
    assert frame.select(as_number(frame.schema, "price"))["price"].to_list() == numbers


def test_numbers_as_accountants_and_other_locales_write_them():
    texts = {
        "owed": ["−7", "(2)", "３-"],
        "sold": ["45.000", "3", "0"],
        "kg": ["0,125", "1,250", "1"],
    }
    frame = pl.DataFrame(texts)
    numbers = frame.select(as_number(frame.schema, name) for name in texts).rows()
    assert numbers == [(-7, 45_000, 0.125), (-2, 3, 1.25), (-3, 0, 1)]
    alone = frame.select("sold")
    assert alone.select(as_number(alone.schema, "sold"))[0, 0] == 45
    assert alone.select(as_number(alone.schema, "sold", whole=True))[0, 0] == 45_000


def test_every_known_column_may_be_in_another_case():
    labels = "Query,Product ID,Grade,P Relevant,P Irrelevant\nq,1,relevant,0.75,0.25\n"
    assert evaluate_agreement(saved(labels), "in.csv").calibration_error == 0.25
    counts = "DAY;QUERY;SKU;IMPRESSIONS;CLICKS;CARTS;PURCHASES\n25.03.2026;q;1;12.000;5;0;0\n"
    assert read_log(Reader(), saved(counts)).summary == {"impressions": 12_000, "clicks": 5}


def test_object_storage(monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    from shelfjudge.core.files.writer import write_table

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = {"ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
    keys = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
    for name, value in {**address, **keys, "REGION": "us-east-1", "ALLOW_HTTP": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        client = boto3.client("s3")
        client.create_bucket(Bucket="shop")
        client.put_object(Bucket="shop", Key="in.csv", Body=CLEAN.encode())
        write_table(FRAME, "s3://shop/parts/0.parquet")
        assert read("s3://shop/in.csv") == read("s3://shop/parts/*.parquet") == ROWS
    finally:
        server.stop()


def test_other_tools_exports(data):
    for name, scale in [("quepid_ratings.csv", "0-3"), ("workbench_judgments.json", "esci")]:
        assert Judgments.of(Reader().read(data / "formats" / name, GRADES)).scale.name == scale
    shopify = data / "formats/shopify_products.csv"
    pairs = pl.read_csv(shopify).select(query=pl.lit("shirt"), product_id="Handle")
    rows, products = read_with_products(Reader(), pairs, PAIRS, shopify, DEFAULT_FIELDS)
    texts = products.with_texts(rows.frame.collect())["_text"]
    assert texts.null_count() == 0
    assert texts.n_unique() == pairs["product_id"].n_unique() < len(pairs)
