"""The fixed words around a query and a product, for each kind of model."""

from pathlib import Path
from string import ascii_uppercase
from typing import Any

from ..core.errors import InputError
from ..core.scales import Scale
from .options import Order
from .prompts import Prompt, load_tokenizer

ENCODER_TOKENS = 64  # of a product: twice as fast as 128, and no worse where it was measured
# Some templates insert today's date, which would make a new judge every day.
_FIXED_DATE = "{% macro strftime_now(layout) %}1 January 2025{% endmacro %}"
_SLOT = "\ue000"  # a private character that stands for users' text while a template is rendered


def encoder_prompt(folder: Path) -> Prompt:
    """The special tokens that the model's tokenizer puts around a pair."""
    encoding = load_tokenizer(folder).encode("a", "b")
    parts, place = ["", "", ""], 0
    for token, sequence in zip(encoding.tokens, encoding.sequence_ids, strict=True):
        if sequence is None:
            parts[place] += token
        else:
            place = sequence + 1
    if not parts[1]:
        raise InputError(f"{folder}: its tokenizer puts no separator between a pair of texts.")
    before, between, after = parts
    return Prompt(
        before=before,
        between=between,
        after=after,
        order="query-first",
        product_tokens=ENCODER_TOKENS,
    )


def short_prompt(folder: Path, scale: Scale, order: Order, opening: str = "") -> Prompt:
    """A trained LLM has learnt the grades, and needs neither a rubric nor a chat."""
    encoding = load_tokenizer(folder).encode("a")
    start = "".join(encoding.tokens[: encoding.sequence_ids.index(0)])
    return _prompt(f"{start}{opening}{_slots(order)}\nGrade:", scale, order, " ")


def rubric_prompt(folder: Path, scale: Scale, order: Order) -> Prompt:
    """An untrained LLM is told the scale. That part comes first, so all prompts share it."""
    from transformers import AutoTokenizer

    grades = "".join(
        f"{letter}. {grade.name}: {grade.description}\n"
        for letter, grade in zip(ascii_uppercase, reversed(scale.grades), strict=False)
    )
    rubric = (
        "Grade how well a product matches a shopper's search query.\n"
        f"{grades}Answer with the grade's letter alone.\n\n"
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        return short_prompt(folder, scale, order, rubric)
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": rubric + _slots(order)}],
        add_generation_prompt=True,
        tokenize=False,
        enable_thinking=False,
        chat_template=_FIXED_DATE + tokenizer.get_chat_template(),
    )
    return _prompt(chat, scale, order, "")


def _slots(order: Order) -> str:
    lines = [f"Query:{_SLOT}", f"Product:{_SLOT}"]
    return "\n".join(lines if order == "query-first" else reversed(lines))


def _prompt(text: str, scale: Scale, order: Order, space: str) -> Prompt:
    before, between, after = text.rsplit(_SLOT, 2)
    answers = tuple(space + letter for letter in reversed(ascii_uppercase[: len(scale.grades)]))
    return Prompt(before=before, between=between, after=after, order=order, answers=answers)
