"""How often the first click outlines the roof: python -m benchmarks.clicks [unseen|known|fit] [BUILDINGS_PER_PLACE]"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import numpy as np
import shapely
import torch

from rooftrace.analysis.scores import MIN_IOU, matched_iou
from rooftrace.geo.vector_files import read_layer
from rooftrace.geo.vectors import polygons
from rooftrace.imagery.sources import open_imagery
from rooftrace.inference.prediction import Predictor
from rooftrace.inference.prompting import ON_ROOF
from rooftrace.model.catalogue import catalogue_for
from rooftrace.options import ReadOptions
from rooftrace.pipeline.outliner import CELL_PX, Outliner, fitted, windows_for
from rooftrace.pipeline.sweep import Sweep
from rooftrace.vectorize.candidates import Prompt, clues
from rooftrace.vectorize.outlines import Footprints

from .places import BUNDLED, DATA, KNOWN, LABELS, UNSEEN, print_row

TRAINING = [DATA / "buildings" / name / "train" for name in ("christchurch", "vegas", "banepa", "java", "satellite")]
MIN_ROOF_PX, PER_CELL = 40, 12
PREDICTOR = Predictor(catalogue_for(BUNDLED), "auto")


def clicks(folder: Path, count: int) -> Iterator[tuple[Outliner, shapely.Polygon, Prompt]]:
    """Roofs of random cells, each with a click that is up to half way from its middle to its nearest wall."""
    rng, [mosaic] = np.random.default_rng(0), open_imagery([folder], 0.3, ReadOptions())
    roofs = polygons(mosaic.shapes_of(read_layer(folder / LABELS)))
    roofs = rng.permutation(roofs[shapely.area(roofs) >= MIN_ROOF_PX])
    radii = shapely.maximum_inscribed_circle(roofs)
    offsets = shapely.length(radii) * rng.uniform(0, 0.5, len(roofs)) * np.exp(2j * np.pi * rng.random(len(roofs)))
    points = shapely.get_coordinates(radii)[::2] + np.column_stack([offsets.real, offsets.imag])
    cells, outliner = np.unique(points // CELL_PX, axis=0, return_inverse=True)[1], Outliner(mosaic, PREDICTOR)
    chosen = np.concatenate([np.flatnonzero(cells == cell)[:PER_CELL] for cell in dict.fromkeys(cells)])
    for index in chosen[:count]:
        yield outliner, roofs[index], Prompt(points[None, index], np.array([ON_ROOF]))


def iou(shapes: np.ndarray, roof: shapely.Polygon) -> np.ndarray:
    return shapely.area(shapely.intersection(shapes, roof)) / shapely.area(shapely.union(shapes, roof))


def fit(count: int) -> None:
    """For all roofs, and for those whose detected outline is wrong."""
    examples = []
    for outliner, roof, prompt in (click for folder in TRAINING for click in clicks(folder, count)):
        window = windows_for(prompt)[0]
        if found := outliner.view(window).candidates(prompt.moved(origin := window.bounds[:2])):
            fits = iou(
                np.array([each.polygon for each in found]), shapely.affinity.translate(roof, -origin[0], -origin[1])
            )
            examples.append((torch.tensor(clues(found)), torch.tensor(fits + (fits > MIN_IOU))))
    print(*map(ranking_for, (examples, [each for each in examples if each[1] @ each[0][:, 0] < 1])), sep="\n")


def ranking_for(examples: list[tuple[torch.Tensor, torch.Tensor]]) -> tuple[float, ...]:
    """Under which a candidate, drawn by softmax, is likeliest to be right and to fit closely."""
    ranking = torch.zeros(examples[0][0].shape[1], dtype=torch.float64, requires_grad=True)
    rows, gains = (torch.nn.utils.rnn.pad_sequence(list(each), True) for each in zip(*examples, strict=True))
    optimiser = torch.optim.Adam([ranking], 0.05)
    for _ in range(1000):
        optimiser.zero_grad()
        chances = (rows @ ranking - 1e3 * ~rows.any(2)).softmax(1)
        (1e-3 * ranking.square().sum() - (chances * gains).sum(1).mean()).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return tuple(round(value, 2) for value in ranking.tolist())


def main(places: str = "unseen", count: str = "100") -> None:
    if places == "fit":
        return fit(int(count))
    print_row("place", "first click", "any alternative", "a box", "first click, of missed roofs", "missed", "seconds")
    rows = []
    for name, folder in {"unseen": UNSEEN, "known": KNOWN}[places].items():
        results, seconds = [], []
        for outliner, roof, prompt in clicks(folder, int(count)):
            outliner.view(windows_for(prompt)[0])
            started = time.perf_counter()
            found = np.array([fitted(each, np.empty(0, object)) for each in outliner.outlines(prompt)], object)
            seconds.append(time.perf_counter() - started)
            right, boxed = iou(found, roof) > MIN_IOU, outliner.outlines(Prompt.of_box(np.array(roof.bounds)))
            firsts = ((iou(each[:1], roof) > MIN_IOU).any() for each in (boxed, outliner.outlines(prompt, missed=True)))
            results.append((right[:1].any(), right.any(), *firsts, roof))
        *columns, correcting, roofs = (np.array(each) for each in zip(*results, strict=True))
        sweep = Sweep(mosaic := outliner.mosaic, shapely.union_all(roofs), block_px=256)
        parts = sweep.footprints(lambda block, mosaic=mosaic: PREDICTOR(mosaic, block), PREDICTOR.regions, "squared")  # type: ignore[misc]
        missed = matched_iou(roofs, Footprints.joined(parts).polygons) == 0
        rows.append([*map(fmean, columns), fmean(correcting[missed]), fmean(missed), median(seconds)])
        print_row(name, *rows[-1])
    print_row("mean", *map(fmean, zip(*rows, strict=True)))
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
