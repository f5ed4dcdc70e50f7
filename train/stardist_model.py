"""Train a StarDist model for `lymph-tf nuclei --stardist DIR`, and score it on unseen images.

IMAGES and LABELS hold files of the same names; a label image gives each nucleus its own number.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from csbdeep.utils import normalize
from numpy.typing import NDArray
from stardist.matching import matching_dataset
from stardist.models import Config2D, StarDist2D

WORKING_MPP = 0.25  # `nuclei` resamples tiles to this
Pair = tuple[NDArray[np.float32], NDArray[np.int32]]


def load(image: Path, labels: Path, mpp: float) -> Pair:
    pixels, nuclei = cv2.imread(str(image)), cv2.imread(str(labels), cv2.IMREAD_UNCHANGED)
    if pixels is None or nuclei is None:
        raise SystemExit(f"Cannot read {image} with its labels {labels}.")
    size = [round(side * mpp / WORKING_MPP) for side in nuclei.shape[::-1]]
    rgb = cv2.resize(pixels[..., ::-1], size, interpolation=cv2.INTER_CUBIC)
    nuclei = cv2.resize(nuclei, size, interpolation=cv2.INTER_NEAREST)
    return normalize(rgb, 1, 99.8, axis=(0, 1)), nuclei.astype(np.int32)


def augment(image: NDArray[np.float32], labels: NDArray[np.int32]) -> Pair:
    turns, step = np.random.randint(4), np.random.choice([-1, 1])
    image, labels = np.rot90(image, turns)[::step], np.rot90(labels, turns)[::step]
    if np.random.rand() < 0.5:  # as a 20x scan looks once enlarged
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), np.random.uniform(0.4, 1.2)))
    tinted = image * np.random.uniform(0.8, 1.2, 3) + np.random.uniform(-0.1, 0.1, 3)
    return tinted.astype(np.float32), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--mpp", type=float, required=True, help="µm/px of the images")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--steps", type=int, default=50, help="per epoch")
    args = parser.parse_args()
    if args.out.exists():
        raise SystemExit(f"{args.out} exists. Give another -o.")

    np.random.seed(0)
    files = sorted(path for path in args.images.iterdir() if path.is_file())
    pairs = [load(path, args.labels / path.name, args.mpp) for path in files]
    if len(pairs) < 4:
        raise SystemExit("Give at least four images: some are kept for validation and testing.")
    test = pairs[3::4]
    validation, *train = [pair for number, pair in enumerate(pairs) if number % 4 != 3]
    config = Config2D(
        n_channel_in=3,
        grid=(2, 2),
        unet_n_filter_base=16,
        net_conv_after_unet=64,
        train_patch_size=(128, 128),
        train_learning_rate=1e-3,
        train_n_val_patches=16,
        train_tensorboard=False,
    )
    model = StarDist2D(config, name=args.out.name, basedir=str(args.out.parent))
    held = ([validation[0]], [validation[1]])
    model.train(
        *zip(*train, strict=True),
        validation_data=held,
        augmenter=augment,
        epochs=args.epochs,
        steps_per_epoch=args.steps,
    )
    model.optimize_thresholds(*held, nms_threshs=[0.3], iou_threshs=[0.5])
    found = [model.predict_instances(image)[0] for image, _ in test]
    score = matching_dataset([labels for _, labels in test], found, thresh=0.5, show_progress=False)
    result = {"f1_at_iou_0.5": float(score.f1), "test_images": [path.name for path in files[3::4]]}
    (args.out / "scores.json").write_text(json.dumps(result, indent=1))
    print(result)


if __name__ == "__main__":
    main()
