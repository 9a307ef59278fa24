"""Trains a convolutional network on Fashion-MNIST: cnn.py [FOLDER [RUN]].

With RUN, it keeps checkpoints and logs in that folder, and resumes from them. cnn.cpp is the same program.
"""

import sys

from fashion_data import DATA_FOLDER, Data, read_data

import lisse
from lisse import Array, nn, optim, random, train

EPOCHS, BATCH_SIZE = 6, 64


class Cnn(lisse.Module):
    first: nn.Conv2d
    second: nn.Conv2d
    hidden: nn.Linear
    output: nn.Linear
    dropout: nn.Dropout

    def __init__(self, height: int, width: int, key: Array) -> None:
        keys = random.split(key, 4)
        self.first = nn.Conv2d(1, 16, 3, padding=1, key=keys[0])
        self.second = nn.Conv2d(16, 32, 3, padding=1, key=keys[1])
        self.hidden = nn.Linear(32 * (height // 4) * (width // 4), 128, key=keys[2])
        self.output = nn.Linear(128, 10, key=keys[3])
        self.dropout = nn.Dropout(0.2)

    def __call__(self, image: Array, key: Array) -> Array:
        """The scores of the classes, for one image."""
        pool = nn.MaxPool2d(2, stride=2)
        x = image[None] / 90.0 - 0.8
        x = nn.relu(pool(self.first(x)))
        x = nn.relu(pool(self.second(x)))
        return self.output(self.dropout(nn.relu(self.hidden(x.ravel())), key=key))


def loss_of(model: Cnn, batch: Data, key: Array) -> tuple[Array, dict[str, Array]]:
    scores = lisse.vmap(model)(batch.images, random.split(key, len(batch.labels)))
    loss = optim.softmax_cross_entropy_with_integer_labels(scores, batch.labels).mean()
    return loss, {"accuracy": (scores.argmax(1) == batch.labels).mean()}


def main(folder: str = DATA_FOLDER, run: str | None = None) -> None:
    data = read_data(folder + "/train")
    batches = train.Loader(data, BATCH_SIZE)
    test = train.Loader(read_data(folder + "/t10k"), 500, shuffle=False)

    model = Cnn(*data.images.shape[1:], random.key(0))
    rate = optim.cosine_onecycle_schedule(EPOCHS * len(batches), 5e-3)
    step = train.Step(loss_of, optim.adamw(rate, weight_decay=0.05))
    trainer = train.Trainer(step, step.init(model, random.key(1)))
    trainer.fit(batches, epochs=EPOCHS, directory=run)
    print(f"test accuracy: {100 * trainer.evaluate(test)['accuracy']:.1f}%")


if __name__ == "__main__":
    main(*sys.argv[1:])
