"""Text as the words that matching compares, the same for queries and products."""

import polars as pl

# These scripts put no spaces between words, so each character is a token, and a term is two.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_TOKEN = rf'\d+(?:[.,]\d+)?"?|[{_UNSPACED}]|[\p{{L}}\p{{M}}--{_UNSPACED}]+'
_UNITS = {
    "in": "inch inche",
    "ft": "foot feet",
    "oz": "ounce",
    "lb": "pound",
    "g": "gram",
    "kg": "kilogram",
    "l": "liter litre",
    "qt": "quart",
    "gal": "gallon",
    "w": "watt",
    "v": "volt",
    "pack": "pk pc ct count",
}
_SAME = {f" {other} ": f" {unit} " for unit, others in _UNITS.items() for other in others.split()}
NUMBER = r"^\d"


def spaced(text: pl.Expr) -> pl.Expr:
    """` oak  desk  27  in `: with a space on either side, a term can be counted as a substring."""
    plain = (
        text.str.replace_all(r"</?[a-zA-Z][^<>]*>", " ").str.normalize("NFKC").str.to_lowercase()
    )
    joined = " " + plain.str.extract_all(_TOKEN).list.join("  ") + " "
    # Dropping a final s makes most English plurals match, and does the same to both sides.
    return joined.str.replace_many({"s ": " ", '"': "  in", ",": ".", "ß": "ss"}).str.replace_many(
        _SAME
    )


def length(words: pl.Expr) -> pl.Expr:
    return words.str.count_matches(" ", literal=True) // 2


def terms(texts: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row for each word of a spaced column: its `term`, and the `phrase` of it and the next."""
    words = (
        texts.with_row_index("_text")
        .with_columns(pl.col(column).str.strip_chars().str.split("  ").alias("word"))
        .drop(column)
        .explode("word")
        .filter(pl.col("word") != "")
    )
    word, text = pl.col("word"), pl.col("_text")
    following = pl.when(text == text.shift(-1)).then(word.shift(-1))
    unspaced = word.str.contains(f"^[{_UNSPACED}]$")
    pairs = (unspaced & unspaced.shift(-1) & following.is_not_null()).fill_null(False)
    phrase = " " + word + "  " + following + " "
    term = pl.when(pairs).then(phrase).otherwise(" " + word + " ")
    # The last character of a run is in the term before it.
    covered = pairs.shift(1, fill_value=False) & ~pairs
    rows = words.with_columns(term=term, phrase=phrase, covered=covered)
    return rows.remove("covered").drop("_text", "covered")


def term_lists(texts: pl.Series) -> pl.Series:
    """Each text's terms, in order."""
    numbered = pl.select(words=spaced(pl.lit(texts))).with_row_index()
    lists = terms(numbered, "words").group_by("index").agg("term")
    return numbered.join(lists, "index", "left", maintain_order="left")["term"].fill_null([])
