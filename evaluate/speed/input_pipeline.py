"""What the tf.data pipeline delivers alone, and what it adds to a training step."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

from mosaic import load_patches, write_mosaic

import lymph_tf

BATCH, STEPS = 32, 5
AUGMENT = {"flips": True, "rotation": 180, "scale": 0.1, "stain": 0.2, "blur": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patches", type=Path, help="real JPEG patches; synthetic by default")
    patches = load_patches(parser.parse_args().patches)
    recipe = lymph_tf.load_recipe("fl-resnet", {"tile.mpp": 0.5, "train.augment": AUGMENT})
    with tempfile.TemporaryDirectory() as name:
        slides = [write_mosaic(Path(name, f"{n}.svs"), patches, 32, n) for n in range(4)]
        shards = sorted(
            lymph_tf.tile(slides, f"{name}/out", recipe=recipe, cache=name).folder.glob("shards/*")
        )
        tiles = lymph_tf.tile_dataset(shards, [0, 1, 0, 1], BATCH, augment=recipe.train.augment)
        start, cpu = time.perf_counter(), time.process_time()
        count = sum(len(batch[0]) for batch in tiles)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        print(f"alone: {count / seconds:.0f} tiles a second, {count / cpu:.0f} per core")

        import keras

        encoder = lymph_tf.backbone("resnet18", weights="random")
        model = keras.Model(encoder.input, keras.layers.Dense(2, "softmax")(encoder.output))
        model.compile("sgd", "sparse_categorical_crossentropy")
        batches = iter(tiles)
        held = next(batches)

        def step(streamed: bool) -> float:
            start = time.perf_counter()
            batch: Any = next(batches) if streamed else held
            model.train_on_batch(*batch)
            return time.perf_counter() - start

        step(False)
        pairs = [(step(False), step(True)) for _ in range(STEPS)]
        memory, streamed = (sum(side) / STEPS for side in zip(*pairs, strict=True))
        print(
            f"step: {memory:.2f} s in memory, "
            f"{streamed:.2f} s streamed ({streamed / memory - 1:+.1%})"
        )


if __name__ == "__main__":
    main()
