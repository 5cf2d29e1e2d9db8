import tempfile
import zipfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfjudge.core.errors import InputError
from shelfjudge.core.files.reader import Reader
from shelfjudge.core.files.writer import check_destination, whole_file, write_table
from shelfjudge.core.tables import PAIRS

cells = st.text("ab=+-@'\",;\t\n\r0é机 ", min_size=1).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(cells, cells), min_size=1),
    st.sampled_from([".csv", ".tsv", ".csv.gz", ".json", ".jsonl", ".parquet"]),
)
def test_what_is_written_reads_back(rows, suffix):
    with tempfile.TemporaryDirectory() as folder:
        write_table(
            pl.DataFrame(rows, ["query", "product_id"], orient="row"), f"{folder}/t{suffix}"
        )
        back = Reader().read(f"{folder}/t{suffix}", PAIRS).frame
        assert back.select("query", "product_id").collect().rows() == rows


def test_formulas_stay_text():
    frame = pl.DataFrame({"=name": ["=1+1", "@SUM(A1)", "{=1}", "-5"], "tags": [["a"]] * 4})
    write_table(frame, "out.csv")
    write_table(frame, "out.xlsx")
    lines = [line.partition(",")[0] for line in Path("out.csv").read_text().splitlines()]
    assert lines == ["'=name", "'=1+1", "'@SUM(A1)", "{=1}", "-5"]
    assert b"<f" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert pl.read_excel("out.xlsx").rows()[0] == ("=1+1", '["a"]')


def test_a_failed_write_leaves_the_old_file():
    Path("out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file("out.csv") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "old")]


def test_a_workbook_never_cuts_text():
    with pytest.raises(InputError, match="32,767 characters"):
        write_table(pl.DataFrame({"text": ["x" * 40_000]}), "out.xlsx")


@pytest.mark.parametrize(
    ("out", "message"), [("out.txt", "end the name"), ("./in.csv", "also an input")]
)
def test_a_bad_destination_is_refused(out, message):
    with pytest.raises(InputError, match=message):
        check_destination(out, "in.csv")
