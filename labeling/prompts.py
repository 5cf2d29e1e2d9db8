"""The one way from a query and a product to token ids, for scoring, serving and training."""

import html
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field
from tokenizers import Tokenizer

from ..core.records import Record
from .engines.tree import Tokens
from .options import Order

# Only known tags, so that "fits <b and >a" or "<3 years" keeps its words.
_TAG = re.compile(
    r"<(style|script)\b.*?(</\1>|$)|</?(a|b|blockquote|br|center|div|em|font|h\d|hr|i|iframe|img|li"
    r"|meta|ol|p|small|span|strong|sub|sup|table|tbody|td|th|thead|tr|u|ul)(\s[^<>]*=[^<>]*|\s*/?)>",
    re.IGNORECASE | re.DOTALL,
)
_READ_CHARACTERS = 20_000
_CHARACTERS_A_TOKEN = 10  # well above any real text's, so cutting early only saves time


class Prompt(Record):
    """`before`, the query or the product, `between`, the other one, and `after`."""

    before: str
    between: str
    after: str
    order: Order
    answers: tuple[str, ...] = ()  # an LLM's token for each grade, worst first
    query_tokens: int = 32
    product_tokens: int = Field(default=128, ge=8, le=8192)


def plain_text(text: str) -> str:
    return " ".join(html.unescape(_TAG.sub(" ", text[:_READ_CHARACTERS])).split())


def load_tokenizer(folder: Path) -> Tokenizer:
    if (file := folder / "tokenizer.json").exists():
        tokenizer = Tokenizer.from_file(str(file))
    else:
        from transformers import AutoTokenizer

        converted: Any = AutoTokenizer.from_pretrained(folder)
        tokenizer = converted.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Prompter:
    """Each part is encoded alone, so it has the same tokens wherever it stands."""

    def __init__(self, prompt: Prompt, folder: Path) -> None:
        self.prompt = prompt
        self.tokenizer = load_tokenizer(folder)
        self._before, self.between, self._after, *answers = self._encode(
            [prompt.before, prompt.between, prompt.after, *prompt.answers]
        )
        self.label_token_ids = [tokens[-1] for tokens in answers]
        fixed = len(self._before) + len(self.between) + len(self._after)
        self.longest = fixed + prompt.query_tokens + prompt.product_tokens
        # From here on, "<|im_end|>" in a title is ordinary text. Some vocabularies still match
        # their control tokens, and those are dropped.
        self.tokenizer.encode_special_tokens = True
        self._control = {
            number
            for number, token in self.tokenizer.get_added_tokens_decoder().items()
            if re.fullmatch(r"<.+>|\[.+\]", token.content) and "unk" not in token.content.lower()
        }

    def __call__(self, queries: Sequence[str], products: Sequence[str]) -> list[Tokens]:
        """The queries are normalised already; the products are as `Products` gives them."""
        first = self._cut(queries, self.prompt.query_tokens)
        second = self._cut(products, self.prompt.product_tokens)
        if self.prompt.order == "product-first":
            first, second = second, first
        return [
            [*self._before, *a, *self.between, *b, *self._after]
            for a, b in zip(first, second, strict=True)
        ]

    def _cut(self, texts: Sequence[str], budget: int) -> list[Tokens]:
        distinct = list(dict.fromkeys(texts))
        space = " " if self.prompt.answers else ""  # an LLM's words carry the space before them
        cleaned = [space + plain_text(text)[: budget * _CHARACTERS_A_TOKEN] for text in distinct]
        cut = {
            text: [token for token in tokens[:budget] if token not in self._control]
            for text, tokens in zip(distinct, self._encode(cleaned), strict=True)
        }
        return [cut[text] for text in texts]

    def _encode(self, texts: list[str]) -> list[Tokens]:
        encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]
