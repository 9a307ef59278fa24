"""Trains the network of cnn.py for an epoch, compiles it, and runs it from C: build.py OUT [FOLDER]."""

import gzip
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from cnn import Cnn, loss_of  # noqa: E402
from fashion_data import DATA_FOLDER, read_data  # noqa: E402

import lisse  # noqa: E402
from lisse import export, nn, optim, random, train  # noqa: E402

IMAGES_HEADER_BYTES = 16


def print_costs(out: Path, image_bytes: int) -> None:
    """The time is that of a whole process, which loads the weights and classifies one image."""
    (out / "one-image").write_bytes((out / "images-idx3").read_bytes()[: IMAGES_HEADER_BYTES + image_bytes])
    command = ["./classify", "cnn.weights", "one-image", "labels-idx1"]
    times = timeit.repeat(
        lambda: subprocess.run(command, cwd=out, check=True, capture_output=True), number=1, repeat=21
    )
    program, weights = ((out / name).stat().st_size / 1e3 for name in ("classify", "cnn.weights"))
    print(f"from start to exit, for one image: {1e3 * statistics.median(times):.1f} ms")
    print(f"the program has {program:.0f} kB, and the weights {weights:.0f} kB")


def main(out: str, folder: str = DATA_FOLDER) -> None:
    step = train.Step(loss_of, optim.adam(2e-3))
    trainer = train.Trainer(step, step.init(Cnn(28, 28, random.key(0)), random.key(1)))
    trainer.fit(train.Loader(read_data(folder + "/train"), 64), epochs=1)
    model = nn.inference_mode(trainer.state.model)

    classify = lisse.jit(lambda image: model(image, random.key(0)))
    images = read_data(folder + "/t10k").images
    export.export(classify)(images[0]).compile_to(out, name="cnn")

    for name in ("images-idx3", "labels-idx1"):
        Path(out, name).write_bytes(gzip.decompress(Path(folder, f"t10k-{name}-ubyte.gz").read_bytes()))
    link = ["cc", "-O2", "-I.", str(HERE / "classify.c"), "libcnn.a", "-lstdc++", "-lm", "-o", "classify"]
    subprocess.run(link, cwd=out, check=True)
    subprocess.run(["./classify", "cnn.weights", "images-idx3", "labels-idx1", "scores"], cwd=out, check=True)
    same = Path(out, "scores").read_bytes() == b"".join(np.asarray(classify(image)).tobytes() for image in images)
    print("the scores have the same bits as jit's" if same else "the scores differ from jit's")
    print_costs(Path(out), images[0].size)


if __name__ == "__main__":
    main(*sys.argv[1:])
