import copy
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from models import MINI, SMOL, random_llm
from sentence_transformers import CrossEncoder

from shelfjudge.labeling import JudgeOptions
from shelfjudge.labeling.engines import causal, decoder
from shelfjudge.labeling.engines.causal import CausalEngine, load_causal
from shelfjudge.labeling.engines.lora import Learner
from shelfjudge.labeling.engines.onednn import train_through_onednn
from shelfjudge.labeling.engines.tree import Tree
from shelfjudge.labeling.judge import open_judge
from shelfjudge.labeling.scoring import score

LABELS = [4, 5, 6]
QUERIES = ["oak desk", "oak desk", "lamp", "lamp", "oak"]
PRODUCTS = ["Oak desk with drawers", "Steel lamp " * 30, "Oak desk with drawers", "Lamp", "Lamp"]
# Few tokens and long runs of them, so that prompts share prefixes and span attention tiles.
runs = st.builds(
    lambda token, times: [token] * times, st.integers(1, 3), st.sampled_from([1, 2, 40])
)
prompts = st.lists(
    st.lists(runs, min_size=1, max_size=4).map(lambda r: [t for run in r for t in run]),
    min_size=1,
    max_size=8,
)


@torch.no_grad()
def one_at_a_time(model, batch, labels=LABELS):
    rows = [model(torch.tensor([prompt])).logits[0, -1, labels].softmax(0) for prompt in batch]
    return torch.stack(rows).numpy()


@cache
def model_and_engine(family, window):
    model = random_llm(family, **({"sliding_window": window} if family == "mistral" else {}))
    for name, parameter in model.named_parameters():
        if "norm" in name or "bias" in name:  # as made, they would hide a mistake
            torch.nn.init.normal_(parameter, 0.8, 0.3)
    return model, CausalEngine(copy.deepcopy(model), LABELS, longest=160)


@given(prompts)
def test_a_sorted_tree_holds_each_prefix_once(batch):
    prefixes = {tuple(prompt[: n + 1]) for prompt in batch for n in range(len(prompt))}
    assert len(Tree.of(sorted(batch)).tokens) == len(prefixes)


@pytest.mark.parametrize(
    ("family", "window"),
    [("mistral", None), ("mistral", 8), ("llama", None), ("qwen2", None), ("qwen3", None)],
)
@given(batch=prompts, budget=st.sampled_from([1, 50, 2000]))
def test_any_batch_after_any_other_equals_plain_transformers(family, window, batch, budget):
    model, engine = model_and_engine(family, window)
    engine.packer.budget = budget
    assert np.abs(np.exp(engine.logits(batch)) - one_at_a_time(model, batch)).max() < 1e-4


@given(batch=prompts)
def test_the_gpus_way_of_attending_gives_the_same(batch):
    model, engine = model_and_engine("qwen3", None)
    with patch.object(decoder, "TILE_BY_TILE", set()):
        assert np.abs(np.exp(engine.logits(batch)) - one_at_a_time(model, batch)).max() < 1e-4


@pytest.mark.parametrize("family", ["mistral", "qwen3"])
def test_the_gpus_way_of_training_follows_float32(family, monkeypatch):
    def gradient(dtype):
        learner = Learner(random_llm(family).to(dtype), LABELS, longest=100, rank=4)
        learner._recompute = rounded = dtype == torch.bfloat16
        with torch.autocast("cpu", torch.bfloat16, enabled=rounded):
            learner.loss([[1] * 70 + [2], [1] * 70 + [3], [2]], torch.eye(3))["loss"].backward()
        return torch.cat([p.grad.flatten() for p in learner.model.parameters() if p.requires_grad])

    exact = gradient(torch.float32)
    monkeypatch.setattr(decoder, "TILE_BY_TILE", set())
    assert torch.cosine_similarity(exact, gradient(torch.bfloat16), 0) > 0.99


def test_a_real_llm_equals_plain_transformers_in_both_orders():
    judges = [
        open_judge(SMOL, JudgeOptions(order=o, precision="float32"))
        for o in ("query-first", "product-first")
    ]
    engine, model = judges[0].load(), load_causal(judges[0].folder, "float32").cpu()
    for judge in judges:
        batch = judge.prompter(QUERIES, PRODUCTS)
        expected = one_at_a_time(model, batch, judge.prompter.label_token_ids)
        assert np.abs(np.exp(engine.logits(batch)) - expected).max() < 1e-4


def test_a_real_cross_encoder_equals_sentence_transformers():
    judge = open_judge(MINI)
    expected = CrossEncoder(MINI).predict(list(zip(QUERIES, PRODUCTS, strict=True)))
    assert judge.load().logits(judge.prompter(QUERIES, PRODUCTS))[:, 0] == pytest.approx(
        expected, abs=1e-4
    )


def test_out_of_memory_shrinks_the_batch_and_fails_only_what_never_fits(monkeypatch):
    model, engine = model_and_engine("llama", None)
    real = causal.read_tree

    def cramped(layers, tree, held):
        if len(tree.tokens) > 60:
            raise torch.OutOfMemoryError
        return real(layers, tree, held)

    monkeypatch.setattr(causal, "read_tree", cramped)
    engine.packer.budget = 2000
    batch = [[token] * 25 for token in range(1, 9)]
    *fitting, last = score(engine, [*batch, [9] * 100])
    assert last == "out of memory"
    fitting = [np.frombuffer(logits, "<f4") for logits in fitting]
    assert np.exp(fitting) == pytest.approx(one_at_a_time(model, batch), abs=1e-4)


@pytest.mark.parametrize("window", [None, 8])
def test_training_on_a_tree_has_plain_transformers_gradients(window):
    base = random_llm("mistral", sliding_window=window)
    learner = Learner(base, LABELS, longest=100, rank=4)
    tuned = [parameter for parameter in base.parameters() if parameter.requires_grad]
    for parameter in tuned:
        torch.nn.init.normal_(parameter, std=0.05)
    batch = [[1] * 70 + [2, 3], [2, 1], [1] * 70 + [3], [1, 1]]
    targets = torch.rand(4, 3).softmax(1)
    ours = torch.autograd.grad(learner.loss(batch, targets)["loss"], tuned)
    for module in base.modules():
        vars(module).pop("forward", None)  # back to torch's own linear layers
    logits = torch.stack([base(torch.tensor([prompt])).logits[0, -1, LABELS] for prompt in batch])
    expected = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, targets), tuned)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-3)


def test_onednn_has_torchs_gradients():
    plain, inputs = torch.nn.Linear(70, 90), torch.randn(3, 5, 70, requires_grad=True)
    fast = copy.deepcopy(plain)
    train_through_onednn(fast)
    gradients = [
        torch.autograd.grad(layer(inputs).square().sum(), [inputs, *layer.parameters()])
        for layer in (plain, fast)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
