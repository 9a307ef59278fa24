"""Fine-tunes GPT-2, or another causal language model, on a text with LoRA. The last tenth of the text is held out.

It needs `pip install 'lisse[hub,text]'`. `lisse generate` takes the folder that --out writes.
"""

import argparse
from pathlib import Path

import numpy as np

from lisse import Array, models, nn, optim, random, train
from lisse.generate import Tokenizer

LENGTH, BATCH_SIZE, RANK = 64, 4, 8


def loss_of(model: models.Model, tokens: Array) -> Array:
    return optim.softmax_cross_entropy_with_integer_labels(model(tokens[:, :-1]), tokens[:, 1:]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--model", default="openai-community/gpt2", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--out", type=Path, help="a folder for the tuned model")
    flags = parser.parse_args()

    tokenizer = Tokenizer.from_pretrained(flags.model)
    tokens = np.array(tokenizer.encode(flags.text.read_text(encoding="utf-8-sig")), np.int32)
    pieces = tokens[: len(tokens) // (LENGTH + 1) * (LENGTH + 1)].reshape(-1, LENGTH + 1)
    if len(pieces) < 10:
        parser.error(f"the text has {len(tokens)} tokens, and needs at least {10 * (LENGTH + 1)}")
    cut = len(pieces) - len(pieces) // 10
    batches = train.Loader(pieces[:cut], BATCH_SIZE)
    held_out = train.Loader(pieces[cut:], BATCH_SIZE, shuffle=False, drop_last=False)

    model = nn.add_lora(models.from_pretrained(flags.model), RANK, where="attention", key=random.key(0))
    step = train.Step(loss_of, optim.adam(2e-3), trainable=nn.LoRA)
    trainer = train.Trainer(step, step.init(model))
    print(f"held-out loss before: {trainer.evaluate(held_out)['loss']:.3f}", flush=True)
    trainer.fit(batches, steps=flags.steps)
    print(f"held-out loss after: {trainer.evaluate(held_out)['loss']:.3f}")

    if flags.out:
        trainer.model.save_pretrained(flags.out)
        tokenizer.save_pretrained(flags.out)


if __name__ == "__main__":
    main()
