"""A Mistral-7B-shaped model of random weights on a GPU: scoring speed, and training's memory.

Needs only torch, transformers, peft and NumPy. The prompts are random tokens: a 100-token
instruction, products of 64 to 128 tokens, and queries of 3 to 8.
"""

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from rivals import layer_parameters, left_padded, padded_scores
from timing import hardware, matrix_flops, print_rates, race
from transformers import AutoModelForCausalLM, MistralConfig

from shelfjudge.labeling.engines.causal import CausalEngine
from shelfjudge.labeling.engines.lora import Learner
from shelfjudge.labeling.engines.tree import Tokens, new_token_counts

LABELS, PAIRS, LONGEST, BATCH, STEPS = [10, 11, 12, 13], 1000, 260, 16, 8
random = np.random.default_rng(0)


def mistral() -> torch.nn.Module:
    config = MistralConfig(vocab_size=32768, sliding_window=None, rope_theta=1e6)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def words(fewest: int, most: int) -> Tokens:
    return random.integers(100, 32000, random.integers(fewest, most + 1)).tolist()


def made_up_prompts(count: int, queries_a_product: int, opening: Tokens) -> list[Tokens]:
    products = [words(64, 128) for _ in range(count // queries_a_product)]
    return [[*opening, *p, 5, 6, *words(3, 8), 7, 8] for p in products * queries_a_product]


def scoring() -> None:
    model, flops = mistral(), matrix_flops(torch.bfloat16)["torch"]
    engine = CausalEngine(model, LABELS, LONGEST)
    print(f"{hardware()}: {flops / 1e12:.0f} TFLOP/s in bfloat16")
    for repeats in (1, 5):
        prompts = made_up_prompts(PAIRS, repeats, words(100, 100))
        runners = {
            "shelfjudge": lambda p=prompts: engine.logits(p),
            "padded transformers": lambda p=prompts: padded_scores(model, p, LABELS, 64),
        }
        seconds = race(runners, 3)
        tokens = sum(new_token_counts(sorted(prompts)))
        seconds["ceiling"] = 2 * layer_parameters(model) * tokens / flops
        print_rates(f"{repeats} queries a product", PAIRS, seconds)
    gap = np.exp(engine.logits(prompts[:64])) - padded_scores(model, prompts[:64], LABELS, 64)
    print(f"Largest difference in a probability: {np.abs(gap).max():.3f}")


def training() -> None:
    batches = [made_up_prompts(BATCH, 1, [1, 2]) for _ in range(STEPS)]
    batches[0] = [words(170, 170) for _ in range(BATCH)]  # the longest that the defaults allow
    targets = torch.eye(4, device="cuda")[random.integers(4, size=BATCH)]
    seconds = {}
    for name in ("shelfjudge", "peft, last position only"):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        seconds[name] = train(name == "shelfjudge", batches, targets)
        print(f"{name}: {torch.cuda.max_memory_reserved() / 1e9:.1f} GB at the peak")
    print_rates("LoRA steps, with gradient checkpointing", BATCH * STEPS, seconds)


def train(ours: bool, batches: list[list[Tokens]], targets: torch.Tensor) -> float:
    if ours:
        model = Learner(mistral(), LABELS, LONGEST, rank=16).model
    else:
        model = get_peft_model(mistral(), LoraConfig(r=16, target_modules="all-linear"))
        model.gradient_checkpointing_enable({"use_reentrant": False})
    optimizer = torch.optim.AdamW((p for p in model.parameters() if p.requires_grad), fused=True)
    model.train()

    def steps() -> None:
        for prompts in batches:
            with torch.autocast("cuda", torch.bfloat16):
                if ours:
                    loss = model(prompts, targets)["loss"]
                else:
                    output = model(
                        **left_padded(prompts, "cuda"), logits_to_keep=1, use_cache=False
                    )
                    loss = torch.nn.functional.cross_entropy(output.logits[:, -1, LABELS], targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    took = race({"steps": steps}, 3)["steps"]
    model.to("meta")
    return took


if __name__ == "__main__":
    scoring()
    training()
