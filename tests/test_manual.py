"""The demo and the manual's commands, with tiny models and a smaller shop in place of theirs."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from shelfjudge.app import demo
from shelfjudge.app.report import write_report
from shelfjudge.labeling import import_judgments, label

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def small_shop(monkeypatch):
    monkeypatch.setattr(
        demo, "SHOP", {"products": 300, "queries": 200, "list_size": 40, "searches": 5000}
    )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path):
    """The page, after a check that it needs nothing else and that its pictures show."""
    page, asked = browser.new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := Path(path).resolve().as_uri())
    assert asked == [address]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def test_the_demo_then_the_readmes_examples(cli, small_shop, llm, encoder, monkeypatch, browser):
    steps = {
        purpose: command.replace(f"{demo.LLM} --layers 4", f"{llm} --layers 1").replace(
            "distill", f"distill --base {encoder}"
        )
        for purpose, command in demo.STEPS.items()
    }
    monkeypatch.setattr(demo, "STEPS", steps)
    monkeypatch.setenv("SHELFJUDGE_STORE", "mine.db")
    assert cli("demo", "--out", "shop").out.count("\n$ shelfjudge ") == len(steps)
    assert not Path("mine.db").exists()
    assert cli("demo", "--out", "shop").out.count("in an earlier run") == len(steps)
    assert "holds other files" in cli("demo", "--out", ".", status=2).err
    page = opened(browser, "shop/report.html")
    assert page.locator("section").count() == page.locator("mark.simulated").count() == 7
    assert page.locator("img").count() == 5 and not page.locator("aside").count()
    monkeypatch.delenv("SHELFJUDGE_STORE")
    monkeypatch.chdir("shop")
    examples = re.findall(
        r"^\$ shelfjudge (.*)\n([^$]*)", "".join(blocks("README.md", "console")), re.M
    )
    assert examples
    for command, output in examples:
        words = (re.findall(r"[a-zA-Z]+", text) for text in (output, cli(*command.split()).out))
        assert next(words) == next(words)
    scope = {}
    exec(blocks("README.md", "python")[0], scope)
    assert scope["result"].labels["relevance"].count() == 2


def test_the_walk_through(cli, small_shop, encoder, monkeypatch):
    demo.stock(Path())
    Path("shelfjudge.toml").write_text(blocks("docs/walkthrough.md", "toml")[0])
    for name in ("BASE", "CROSS_ENCODER"):
        monkeypatch.setenv(f"SHELFJUDGE_{name}", encoder)
    printed = ""
    for line in "".join(blocks("docs/walkthrough.md", "sh")).splitlines():
        if "--judgments rated.csv" in line:
            sample = pl.read_csv("sample.csv", infer_schema=False)
            right = pl.col("query").str.ends_with(pl.col("category"))
            sample.with_columns(
                grade=pl.when(right).then(pl.lit("E")).otherwise(pl.lit("I"))
            ).write_csv("rated.csv")
        printed += cli(*shlex.split(line)[1:]).out
    assert "new - production" in printed and "keyword stuffing" in printed
    assert "ranker sweep" in Path("report.html").read_text()  # the one part that it hasn't made


def test_the_esci_recipe_splits_files_that_the_commands_read(cli, shop, encoder):
    rows = shop.rows.with_columns(
        query_id=pl.col("query").rank("dense") - 1, product_locale=pl.lit("us")
    )
    split = pl.when(pl.col("query_id") < 30).then(pl.lit("train")).otherwise(pl.lit("test"))
    rows.select(
        "query",
        "query_id",
        "product_id",
        "product_locale",
        split=split,
        esci_label=pl.col("grade").str.head(1).str.to_uppercase(),
    ).write_parquet("shopping_queries_dataset_examples.parquet")
    rows.select("product_id", "product_locale", product_title="title").write_parquet(
        "shopping_queries_dataset_products.parquet"
    )
    exec(blocks("docs/esci.md", "python")[0], {})
    Path("shelfjudge.toml").write_text(blocks("docs/esci.md", "toml")[0])
    assert cli("label", "test.parquet", "--judge", encoder, "--json").json["scored"] == 80
    cli("simulate", "--judgments", "searched.parquet", "--searches", 50, "--out", "shop")
    assert pl.read_parquet("shop/judgments.parquet")["query"].n_unique() == 3


def test_a_report_shows_users_text_as_text_and_says_what_is_missing(cli, encoder, browser):
    assert "nothing to report" in cli("report", status=2).err
    title = "<script>document.title = 'run'</script> <b>$x^$</b> {{ 7 * 7 }}"
    rows = pl.DataFrame(
        {"query": "<i>desk", "product_id": ["1", "2"], "title": title, "grade": ["E", "I"]}
    )
    label(rows, judge=encoder)
    assert write_report() == ["C under the σ curves"]
    import_judgments(rows)
    Path("sweep.csv").write_text("room,swept\nhall,yes\n")
    write_report(catalog=rows.drop("query", "grade"))
    page = opened(browser, "report.html")
    worst = page.locator("section", has_text="The worst disagreements").inner_text()
    assert title in worst and "<i>desk" in worst and "Not marked as simulated" in worst
    missing = page.locator("aside").inner_text()
    assert "prerank train" in missing and "sweep.csv is not" in missing


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
