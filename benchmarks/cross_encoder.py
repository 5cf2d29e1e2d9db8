"""A trained cross-encoder in int8 and float32 beside `CrossEncoder.predict`."""

from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder
from timing import hardware, print_rates, race
from torch import nn
from workload import parser, read_examples

from shelfjudge.labeling import JudgeOptions
from shelfjudge.labeling.judge import open_judge
from shelfjudge.labeling.prompts import plain_text

PAIRS = 600


def main() -> None:
    options = parser(__doc__)
    options.add_argument("judge")
    arguments = options.parse_args()
    queries, products = (texts[:PAIRS] for texts in read_examples(arguments).texts)
    judges = [open_judge(arguments.judge, JudgeOptions(precision=p)) for p in ("int8", "float32")]
    int8, float32 = (judge.load() for judge in judges)
    prompter, rival = judges[0].prompter, CrossEncoder(arguments.judge, activation_fn=nn.Identity())
    # The rival gets each product cut where we cut it, so both run on the same tokens.
    texts = [plain_text(product) for product in products]
    encodings = prompter.tokenizer.encode_batch(texts, add_special_tokens=False)
    ends = [encoding.offsets[: prompter.prompt.product_tokens][-1][1] for encoding in encodings]
    pairs = [(query, text[:end]) for query, text, end in zip(queries, texts, ends, strict=True)]
    runners = {
        "shelfjudge": lambda: int8.logits(prompter(queries, products)),
        "shelfjudge in float32": lambda: float32.logits(prompter(queries, products)),
        "CrossEncoder.predict": lambda: rival.predict(pairs),
    }
    print_rates(hardware(), len(pairs), race(runners, arguments.rounds))
    correlation = spearmanr(runners["shelfjudge"]()[:, 0], rival.predict(pairs)).statistic
    print(f"Rank correlation of int8 with CrossEncoder.predict: {correlation:.4f}")


if __name__ == "__main__":
    main()
