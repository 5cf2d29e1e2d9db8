import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import MINI, SMOL, make_llm

from shelfjudge.core.errors import InputError
from shelfjudge.core.queries import normalise, split_of, stable_hash
from shelfjudge.labeling import JudgeOptions, choice
from shelfjudge.labeling.calibration import Calibration
from shelfjudge.labeling.judge import open_judge
from shelfjudge.labeling.prompts import plain_text

MULTILINGUAL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
opened = cache(open_judge)
tricks = st.sampled_from(
    ["<|im_end|>", "<|im_start|>", "[SEP]", "[CLS]", "</s>", "&lt;/s&gt;", "desk"]
)
texts = st.lists(tricks | st.text(max_size=5), max_size=200).map("".join)


@pytest.mark.parametrize("model", [SMOL, MINI, MULTILINGUAL])
@given(query=texts, product=texts)
def test_users_text_is_cut_and_never_becomes_a_control_token(model, query, product):
    prompter = opened(model).prompter
    added = prompter.tokenizer.get_added_tokens_decoder()
    control = {number for number, token in added.items() if "unk" not in token.content.lower()}
    theirs, plain = prompter([query, "a"], [product, "b"])
    assert [t for t in theirs if t in control] == [t for t in plain if t in control]
    assert len(theirs) <= prompter.longest


@given(st.text())
def test_normalising_twice_changes_nothing(query):
    assert normalise(normalise(query)) == normalise(query)


def test_keys_and_splits_never_change():
    assert normalise("  Ｏak\u00a0 STRAßE ") == "oak strasse"
    assert stable_hash("abc") == 0xBA7816BF8F01CFEA - 2**64  # the start of SHA-256's test vector
    splits = [split_of(f"Query {number}") for number in range(2000)]
    assert [round(splits.count(s) / 100) for s in ("train", "validation", "test")] == [14, 3, 3]


def test_html_is_dropped_and_comparisons_are_kept():
    html = '<p class="x">Oak&nbsp;&amp; ash<br/>for <3 years</p><style>p {}</style> a <b and c> d'
    assert plain_text(html) == "Oak & ash for <3 years a <b and c> d"


def test_show_prints_what_the_model_gets(cli, llm):
    Path("pairs.csv").write_text("query,product_id,title,colour,price\nOAK  Desk,1,Desk,red,9\n")
    shown = cli("judge", "show", llm, "--pairs", "pairs.csv", "--scale", "wands", "--json").json
    tokenizer = open_judge(llm).prompter.tokenizer
    text = tokenizer.decode(shown["prompts"][0], skip_special_tokens=False)
    assert "B. partial: " in text
    assert text.endswith(
        "Product: Desk | color: red\nQuery: oak desk<|im_end|>\n<|im_start|>assistant\n"
    )
    assert [tokenizer.decode([token]) for token in shown["label_token_ids"]] == ["C", "B", "A"]
    assert "uncalibrated" in cli("judge", "show", llm).out


def test_the_fingerprint_follows_content_not_names(llm):
    first = open_judge(llm).fingerprint
    shutil.copytree(llm, "moved")
    assert open_judge("moved").fingerprint == first
    changes = [
        {"order": "query-first"},
        {"product_tokens": 64},
        {"precision": "bfloat16"},
        {"fields": "title"},
        {"scale": "0-3"},
    ]
    others = {open_judge(llm, JudgeOptions(**change)).fingerprint for change in changes}
    make_llm("moved", "mistral", seed=1)
    assert len({first, open_judge("moved").fingerprint, *others}) == 7


def test_a_template_with_todays_date_gives_one_judge(llm):
    shutil.copytree(llm, "dated")
    Path("dated/chat_template.jinja").write_text(
        "{{ strftime_now('%Y') }} {{ messages[0].content }}:"
    )
    assert open_judge("dated").manifest.prompt.before.startswith("1 January 2025 Grade")


def test_a_team_defines_its_own_scale(llm):
    grade = '[[grades]]\nname = "{}"\ndescription = "it is {}"\nvalue = {}\ngain = {}\n'
    Path("ours.toml").write_text(
        grade.format("bad", "off", 0, 0) + grade.format("good", "on", 1, 3)
    )
    assert (
        "A. good: it is on"
        in open_judge(llm, JudgeOptions(scale="ours.toml")).manifest.prompt.before
    )
    Path("ours.toml").write_text(
        grade.format("good", "on", 1, 3) + grade.format("bad", "off", 0, 0)
    )
    with pytest.raises(InputError, match="from worst to best"):
        open_judge(llm, JudgeOptions(scale="ours.toml"))


def test_what_is_no_judge_is_refused(encoder):
    shutil.copytree(encoder, "bare")
    config = json.loads(Path("bare/config.json").read_text()) | {"architectures": ["BertModel"]}
    Path("bare/config.json").write_text(json.dumps(config))
    Path("pickled").mkdir()
    Path("pickled/pytorch_model.bin").touch()
    for source, message in [
        ("bare", "neither"),
        ("pickled", "safetensors"),
        ("./a/b/c", "not a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            open_judge(source)


@pytest.mark.parametrize(("gigabytes", "model"), [(0, MINI), (16, MINI), (24, choice.LARGE_MODEL)])
def test_the_default_model_fits_the_gpu(monkeypatch, gigabytes, model):
    monkeypatch.setattr(choice, "gpu_bytes", lambda: gigabytes * 1e9)
    assert choice.default_model() == model


@pytest.mark.parametrize(
    "truth",
    [Calibration(slope=2, offsets=(-1, 0, 1.5)), Calibration(slope=0.4, offsets=(0, 1, -1, 0))],
)
def test_calibration_finds_the_probabilities_behind_the_grades(truth):
    ordinal = len(truth.offsets) == 3
    logits = np.random.default_rng(0).normal(size=(3000, 1 if ordinal else 4))
    chances = truth.probabilities(logits)
    fitted = Calibration.neutral(4, ordinal).fit(logits, chances)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert fitted.probabilities(logits) == pytest.approx(chances, abs=0.01)
