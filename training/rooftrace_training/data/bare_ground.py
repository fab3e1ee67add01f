"""Hard negatives: smooth ground of the kinds that the labelled places lack, and that passes for one vast roof."""

import cv2
import numpy as np

COLOURS = (
    (120, 92, 70), (86, 68, 58), (168, 140, 110), (146, 96, 70), (140, 130, 120),  # Ploughed soil.
    (158, 132, 92), (128, 118, 84), (176, 150, 118), (92, 112, 100), (52, 66, 72),  # Water, muddy and clear.
    (238, 240, 246), (214, 220, 232), (250, 250, 250),  # Snow.
    (214, 192, 156), (188, 178, 120), (98, 128, 72),  # Sand, stubble and young crops.
)  # fmt: skip


def draw_bare_ground(size_px: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A square picture, and where it lies: everywhere, to one side of a border, or between two banks."""
    rows, cols = np.indices((size_px, size_px), np.float32) - size_px / 2
    angle = rng.uniform(0, 2 * np.pi)
    across, along = cols * np.cos(angle) + rows * np.sin(angle), rows * np.cos(angle) - cols * np.sin(angle)

    def mottling(scale_px: float) -> np.ndarray:
        side = max(2, round(size_px / scale_px))
        return cv2.resize(rng.standard_normal((side, side), np.float32), rows.shape, interpolation=cv2.INTER_CUBIC)

    shade = sum(rng.uniform(0, most) * mottling(scale_px) for scale_px, most in ((120, 9), (24, 4), (5, 3), (1.5, 3)))
    if rng.random() < 0.5:  # Furrows, and the wider passes of a tractor.
        line = (across if rng.random() < 0.5 else along) + rng.uniform(0, 1.5) * mottling(90)
        for period_px in (rng.uniform(2.5, 9), rng.uniform(10, 50)):
            shade += rng.uniform(0, 8) * np.sin(line * 2 * np.pi / period_px) * (1 + 0.4 * mottling(40))
    colour = np.array(COLOURS[rng.integers(len(COLOURS))]) + rng.normal(0, 4, 3)
    rgb = (colour + np.asarray(shade)[..., None]).clip(0, 255).astype(np.uint8)

    # Unlike a roof it casts no shadow, and it runs on out of the picture.
    position = across + rng.uniform(0, 12) * mottling(150) + rng.uniform(0.3, 1.5) * mottling(8)
    border_px = rng.uniform(-0.9, 0.2) * size_px
    width_px = rng.uniform(70, 260) if rng.random() < 0.3 else np.inf
    return rgb, (position > border_px) & (position < border_px + width_px)
