import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import SMALL, tiles_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lymph_tf
from lymph_tf.nets.epochs import run_epochs
from lymph_tf.nets.fine_tune import tf
from lymph_tf.settings.schema import AugmentSettings, TrainSettings
from lymph_tf.slides.tiles.shards import record
from lymph_tf.slides.tiles.survey import to_jpeg


def flat_shards(folder, sizes):
    """Each tile's grey level names its shard."""
    paths = [folder / f"[{number}].tfrecord" for number in range(len(sizes))]
    for number, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        path.write_bytes(
            size * record(to_jpeg(np.full((8, 8, 3), number, np.uint8), 100), (0, 0, 8, 8))
        )
    return paths


def test_batches_mix_classes_and_keep_labels_with_their_tiles(tmp_path):
    sizes = [400, 0, *[50] * 99]
    labels = [0, 0, *[1] * 50, *[0] * 49]
    batches = list(
        lymph_tf.tile_dataset(flat_shards(tmp_path, sizes), labels, 50).as_numpy_iterator()
    )
    shard = np.concatenate([images[:, 0, 0, 0] for images, _, _ in batches])
    assert np.bincount(shard).tolist() == sizes
    assert (np.concatenate([batch[1] for batch in batches]) == np.take(labels, shard)).all()
    assert all(0 < batch[1].sum() < 50 for batch in batches)


def test_no_batch_is_short_and_augmentation_is_seeded(tmp_path):
    shards, varied = flat_shards(tmp_path, [20, 12]), AugmentSettings(stain=0.5)
    first, second = (
        np.array(
            [
                b[0]
                for b in lymph_tf.tile_dataset(shards, [0, 1], 7, shares=[0.5, 1], augment=varied)
            ]
        )
        for _ in range(2)
    )
    assert first.shape[:2] == (4, 7) and (first == second).all() and len(np.unique(first)) > 2


def test_shards_hold_the_tiles_that_predict_reads(tmp_path, new):
    out = lymph_tf.tile(new / "follicular.tif", tmp_path, set=SMALL)
    expected = tiles_of(new / "follicular.tif")
    for raw in tf.data.TFRecordDataset(str(out.folder / "shards/follicular.tfrecord")):
        stored = tf.train.Example.FromString(raw.numpy()).features.feature
        box = tuple(stored[name].int64_list.value[0] for name in ("x", "y", "width", "height"))
        pixels = tf.io.decode_jpeg(
            stored["image"].bytes_list.value[0], dct_method="INTEGER_ACCURATE"
        )
        assert np.abs(pixels.numpy() - expected.pop(box).astype(int)).mean() < 2.5
    assert not expected


def fitted(checkpoint, losses, stop_at=None):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    ran, weights = [], {}

    def one_epoch(epoch):
        if epoch == stop_at:
            raise KeyboardInterrupt
        ran.append(epoch)
        loss = model.train_on_batch(np.eye(2) * (1 + epoch), np.ones(2))
        weights[epoch] = model.get_weights()[0]
        accuracies = {"accuracy": 1, "validation_accuracy": 1}
        return {"loss": float(loss), "validation_loss": losses[epoch], **accuracies}

    history = run_epochs(model, model.optimizer, one_epoch, TrainSettings(patience=3), checkpoint)
    return model.get_weights()[0], history, ran, weights


def test_a_resumed_fit_keeps_its_optimiser_best_weights_and_patience(tmp_path):
    losses = [3, 1, 2, 2, 2, 0, 0]
    best, history, ran, weights = fitted(tmp_path / "whole.npz", losses)
    assert ran == [0, 1, 2, 3, 4] and (best == weights[1]).all()
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "broken.npz", losses, stop_at=3)
    resumed = fitted(tmp_path / "broken.npz", losses)
    assert (resumed[0] == best).all() and resumed[1:3] == (history, [3, 4])


def test_a_loss_that_is_not_finite_stops_training(tmp_path):
    with pytest.raises(lymph_tf.InputError, match=r"not finite in epoch 2.*learning_rate"):
        fitted(tmp_path / "a.npz", [1, float("nan")])


def test_two_devices(tmp_path):
    """In a process of its own, since devices are fixed when TensorFlow starts."""
    shards = flat_shards(tmp_path, [5, 4])
    script = Path(__file__).with_name("two_devices.py")
    done = subprocess.run([sys.executable, script, *shards], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_each_epoch_reaches_tensorboard_once_though_training_was_resumed(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "state.npz", [3, 1, 2, 2, 2], stop_at=2)
    fitted(tmp_path / "state.npz", [3, 1, 2, 2, 2])
    events = EventAccumulator(str(tmp_path / "tensorboard/validation")).Reload()
    logged = [(e.step, tf.make_ndarray(e.tensor_proto)) for e in events.Tensors("epoch_loss")]
    assert sorted(logged) == [(1, 3), (2, 1), (3, 2), (4, 2), (5, 2)]
