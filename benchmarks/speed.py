"""Whole-process time and memory on Linux: python -m benchmarks.speed IMAGE [GEOAI_PYTHON PEERS_RUN]

GEOAI_PYTHON is an interpreter that has geoai-py. PEERS_RUN is the finished run of comparison/1-peers-unet.toml.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3
API = "import sys, rooftrace; rooftrace.detect(sys.argv[1])"
GEOAI = """
import sys, geoai
weights, image, mask, output = sys.argv[1:]
geoai.semantic_segmentation(image, mask, weights, quiet=True)
geoai.orthogonalize(mask, output, epsilon=2)
"""


def timed(title: str, command: list[str], repeats: int) -> float:
    """Print and return the median of the seconds."""
    runs = []
    for _ in range(repeats):
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{title} failed.")
        runs.append((time.perf_counter() - started, usage.ru_maxrss / 1024))
    seconds = sorted(runs)[repeats // 2][0]
    print(f"{title}: {seconds:.1f} s, {max(peak for _, peak in runs):.0f} MB", flush=True)
    return seconds


def save_for_geoai(run: Path, path: str) -> None:
    """GeoAI takes two classes, values from 0 to 1, and the encoder under other names."""
    import torch
    from safetensors.torch import load_file

    trained = load_file(run / "weights.safetensors")
    weights = {
        name.removeprefix("unet.").replace("encoder.model.", "encoder."): value for name, value in trained.items()
    }
    weights["encoder.bn1.running_mean"] += weights["encoder.conv1.weight"].sum((1, 2, 3)) * 115 / 58
    weights["encoder.conv1.weight"] *= 255 / 58
    for name in ("segmentation_head.0.weight", "segmentation_head.0.bias"):
        weights[name] = torch.cat([torch.zeros_like(weights[name]), weights[name]])
    torch.save(weights, path)


def main(image: str, geoai_python: str = "", peers_run: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        detect = [sys.executable, "-m", "rooftrace", "detect", image, "-o", f"{scratch}/ours.gpkg", "--overwrite"]
        ours = timed("Command line", detect, REPEATS)
        timed("Python API", [sys.executable, "-c", API, image], REPEATS)
        if geoai_python:
            weights, mask, output = (f"{scratch}/{name}" for name in ("unet.pth", "mask.tif", "theirs.gpkg"))
            save_for_geoai(Path(peers_run), weights)
            theirs = timed("GeoAI", [geoai_python, "-c", GEOAI, weights, image, mask, output], 1)
            print(f"Rooftrace is {theirs / ours:.0f} times as fast.")


if __name__ == "__main__":
    main(*sys.argv[1:])
