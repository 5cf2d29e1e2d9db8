"""LoRA steps through Trainer: our model beside plain peft, on the same prompts."""

import tempfile
from collections.abc import Callable
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from rivals import left_padded
from timing import hardware, print_rates, race
from transformers import PrinterCallback, Trainer, TrainingArguments
from workload import LLM, parser, read_examples

from shelfjudge.labeling.engines.causal import load_causal
from shelfjudge.labeling.engines.lora import Learner
from shelfjudge.labeling.model_files import find_model
from shelfjudge.labeling.prompts import Prompter
from shelfjudge.labeling.templates import short_prompt

PAIRS, BATCH, RANK = 48, 16, 16


def main() -> None:
    arguments = parser(__doc__).parse_args()
    examples = read_examples(arguments)
    folder, _ = find_model(LLM)
    prompter = Prompter(short_prompt(folder, examples.scale, "product-first"), folder)
    step = len(examples) // PAIRS
    prompts = prompter(*examples.texts)[::step][:PAIRS]
    targets = torch.tensor(examples.targets[::step][:PAIRS], dtype=torch.float32)
    answers = torch.tensor(prompter.label_token_ids)[targets.argmax(1)]
    ours = Learner(load_causal(folder, "float32"), prompter.label_token_ids, prompter.longest, RANK)
    config = LoraConfig(r=RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    plain = get_peft_model(load_causal(folder, "float32"), config)

    def packed(numbers: list[int]) -> dict[str, Any]:
        return {"prompts": [prompts[n] for n in numbers], "targets": targets[numbers]}

    def with_answers(numbers: list[int]) -> dict[str, Any]:
        """The usual recipe: the answer follows the prompt, and only it counts in the loss."""
        inputs = left_padded([[*prompts[n], int(answers[n])] for n in numbers], "cpu")
        labels = torch.full_like(inputs["input_ids"], -100)
        labels[:, -1] = answers[numbers]
        return {**inputs, "labels": labels}

    with tempfile.TemporaryDirectory() as scratch:

        def epoch(model: Any, collate: Callable[[list[int]], dict[str, Any]]) -> None:
            settings = TrainingArguments(
                scratch,
                num_train_epochs=1,
                per_device_train_batch_size=BATCH,
                save_strategy="no",
                remove_unused_columns=False,
                disable_tqdm=True,
                use_cpu=True,
            )
            trainer = Trainer(model, settings, collate, list(range(PAIRS)))
            trainer.remove_callback(PrinterCallback)
            trainer.train()

        runners = {
            "shelfjudge": lambda: epoch(ours.model, packed),
            "peft and Trainer": lambda: epoch(plain, with_answers),
        }
        print_rates(f"LoRA training, {hardware()}", PAIRS, race(runners, arguments.rounds))


if __name__ == "__main__":
    main()
