import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lisse.numpy as jnp
from lisse import optim, train


def test_tensorboard_reads_a_resumed_run(tmp_path):
    def fit(callback):
        """w is the number of steps taken."""
        step = train.Step(lambda w, _: (-w, {'a "square", é': w * w}), optim.sgd(1.0))
        data = train.Loader(np.ones(100), 1)
        trainer = train.Trainer(step, step.init(jnp.zeros(())))
        trainer.fit(
            data, train.Loader(np.ones(1), 1), steps=200, directory=tmp_path, checkpoint_every=130, callbacks=[callback]
        )

    with pytest.raises(ZeroDivisionError):
        fit(lambda progress: 1 / (progress.step - 150))
    fit(lambda _: None)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.file_version == 2
    assert [(e.step, e.value) for e in events.Scalars("train/loss")] == [(i + 1, -i) for i in range(200)]
    assert [(e.step, e.value) for e in events.Scalars('validation/a "square", é')] == [(100, 100**2), (200, 200**2)]
    assert (tmp_path / "metrics.csv").read_text().startswith('step,loss,"a ""square"", é"\n1,-0,0\n2,-1,1\n')
    with Image.open(tmp_path / "loss.png") as image:
        assert image.size == (900, 540) and (230, 120, 10) in [colour for _, colour in image.getcolors(10_000)]
