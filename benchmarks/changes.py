"""How well `changes` finds what changed: python -m benchmarks.changes [registers|dates] [fast|best]"""

import sys
from pathlib import Path
from statistics import fmean

import geopandas
import numpy as np
import shapely
import shapely.affinity

import rooftrace
from rooftrace.analysis.scores import f1, match
from rooftrace.imagery.sources import open_imagery
from rooftrace.model.locations import bundled_path
from rooftrace.options import Quality, ReadOptions

from .places import DATA, KNOWN, LABELS, UNSEEN, print_row

CLEAN = {name: (KNOWN | UNSEEN)[name] for name in ("inria", "christchurch", "vegas", "java", "brazil")}
SHIFT_M, REMOVED, INVENTED = (3.2, -2.4), 0.2, 0.1
CHANGED = ("gone", "extended", "reduced")


def stale_register(folder: Path, seed: int = 0) -> tuple[geopandas.GeoDataFrame, np.ndarray]:
    """The labels, shifted, with some removed and some copied onto free ground. And the removed ones, in place."""
    rng, [mosaic] = np.random.default_rng(seed), open_imagery([folder], 1.0, ReadOptions())
    real = geopandas.read_file(folder / LABELS).to_crs(mosaic.grid.crs).make_valid().to_numpy()
    ground = shapely.transform(shapely.union_all(mosaic.coverages), lambda points: points * (1, -1))
    free = ground.difference(shapely.union_all(real).buffer(3))
    invented: list[shapely.Geometry] = []
    while len(invented) < INVENTED * len(real):
        copy = shapely.affinity.translate(rng.choice(real), *rng.uniform(-60, 60, 2))
        if free.contains(copy):
            invented.append(copy)
            free = free.difference(copy.buffer(2))
    removed = rng.random(len(real)) < REMOVED
    shapes = geopandas.GeoSeries([*real[~removed], *invented], crs=mosaic.grid.crs).translate(*SHIFT_M)
    return geopandas.GeoDataFrame({"real": np.arange(len(shapes)) < (~removed).sum()}, geometry=shapes), real[removed]


def registers(quality: Quality) -> None:
    print_row("place", "F1, new", "F1, gone", "real rows called gone", "or resized", "unsure", "offset's error, m")
    rows = []
    for name, folder in CLEAN.items():
        register, removed = stale_register(folder)
        found = rooftrace.changes(register, folder, quality=quality, model=bundled_path(quality))
        new, own = found.geometry[found.status == "new"].to_numpy(), found[: len(register)]
        gone, real, offset = (own.status == "gone").to_numpy(), register.real.to_numpy(), found.attrs["offset"]
        rows.append([
            f1(len(match(new, removed)[0]), len(new), len(removed)),
            f1((gone & ~real).sum(), gone.sum(), (~real).sum()),
            fmean(gone[real]), fmean(own.status[real].isin(CHANGED[1:])), fmean(own.status[real] == "unsure"),
            float(np.hypot(offset["east_m"] + SHIFT_M[0], offset["north_m"] + SHIFT_M[1])),
        ])  # fmt: skip
        print_row(name, *rows[-1])
    print_row("mean", *map(fmean, zip(*rows, strict=True)))


def dates(quality: Quality) -> None:
    """A labelled building has the status of the footprint that covers most of it."""
    before, after = (DATA / "two-dates/xbd" / date for date in ("before", "after"))
    truth = geopandas.read_file(before / LABELS)
    print_row("earlier side", "F1, gone", "gone", "of them destroyed", "destroyed", "undamaged called changed", "new")
    for name, side in (("imagery", before), ("the labels", before / LABELS)):
        found = rooftrace.changes(side, after, quality=quality, model=bundled_path(quality)).to_crs(truth.crs)
        shapes, labels, status = found.make_valid().to_numpy(), truth.make_valid().to_numpy(), found.status.to_numpy()
        i, j = shapely.STRtree(shapes).query(labels, "intersects")
        order = np.argsort(shapely.area(shapely.intersection(labels[i], shapes[j])))
        (called := np.full(len(labels), "missed", object))[i[order]] = status[j[order]]
        destroyed, gone = (truth.damage == "destroyed").to_numpy(), int((status == "gone").sum())
        hits = len({*j[order][(destroyed & (called == "gone"))[i[order]] & (status[j[order]] == "gone")]})
        wrong = np.isin(called[truth.damage == "none"], (*CHANGED, "new"))
        print_row(
            name, f1(hits, gone, destroyed.sum()), gone, hits, destroyed.sum(), fmean(wrong), (status == "new").sum()
        )


if __name__ == "__main__":
    {"registers": registers, "dates": dates}[sys.argv[1]]("best" if "best" in sys.argv else "fast")
