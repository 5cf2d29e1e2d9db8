"""Tiny models of random weights, with real tokenizers."""

import sys

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINI = "cross-encoder/ms-marco-MiniLM-L6-v2"
COMMAND = [sys.executable, "-m", "shelfjudge.app"]


def random_llm(family, vocabulary=64, seed=0, **changes):
    torch.manual_seed(seed)
    shape = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 64}
    shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024}
    shape |= {"vocab_size": vocabulary, "initializer_range": 0.1, "tie_word_embeddings": True}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **shape | changes)).eval()


def make_llm(folder, family, seed=0):
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    random_llm(family, len(tokenizer), seed, sliding_window=None).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def make_encoder(folder, seed=0):
    torch.manual_seed(seed)
    shape = {"hidden_size": 96, "intermediate_size": 96, "num_hidden_layers": 2}
    config = AutoConfig.from_pretrained(MINI, **shape, num_attention_heads=2, initializer_range=0.1)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(MINI).save_pretrained(folder)
    return folder
