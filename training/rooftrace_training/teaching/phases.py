"""One teaching: from a set of models and a lesson to a new set, or to the reason why there is none."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import shapely
import torch

from rooftrace.errors import RooftraceError
from rooftrace.inference.prediction import Predictor
from rooftrace.inference.region_choice import embed, nearest_region
from rooftrace.inference.torch_runtime import kind_of
from rooftrace.model.architectures import architecture_of, restored, stored_weights
from rooftrace.model.catalogue import catalogue_of
from rooftrace.model.channels import BUILDING
from rooftrace.model.model_set import ModelSet
from rooftrace.model.network import Network
from rooftrace.model.records import AUTO, Lesson, Model, Region
from rooftrace.options import Progress, Quality
from rooftrace.pipeline.outcome import Outcome
from rooftrace_training.autoencoder import train_autoencoder
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.tiles import Tile

from .labelled_part import held_out
from .lifelong import OldRegions, Plan, copied, drawn_back, learn, mean_loss
from .sites import Site, open_sites
from .validation import Score, held_buildings, score_before, validate

log = logging.getLogger(__name__)

MIN_BUILDINGS = 12
BUDGET_PX = 25e6
CROP_PX, CROPS = 160, 6
MAX_EMBEDDINGS = 768
ZOOM, ZOOM_UNDER_PIXEL_M, ZOOM_UNDER_ROOF_M2 = 1.5, 0.21, 150
"""Small houses in fine imagery come apart better when the network sees them enlarged."""
PHASE_SHARES = (0.42, 0.17, 0.37, 0.04)
"""Of the steps: the decoder alone; the encoder too; the decoder on all labels; the autoencoder."""
MIN_AGREEMENT = 0.975
MIN_SECOND_PHASE_GAIN = 0.01


@dataclass(frozen=True)
class _Candidate:
    network: Network
    score: Score
    region: Region
    loss: float


class Teaching:
    """Making one checks the lesson and reads its imagery. `run` trains."""

    def __init__(
        self, models: ModelSet, name: str, lesson: Lesson, plan: Plan, device: torch.device, quality: Quality = "fast"
    ) -> None:
        model = models.to_teach(name, quality)
        name = next((entry.region.name for entry in models.taught(name)), name)
        if not model.embedder:
            raise RooftraceError(
                "The current model is of format 1, which can detect but cannot be taught. "
                "Undo its import, or write it anew by running `rooftrace train` on its finished recipe."
            )
        self._models, self._model, self._plan, self._device = models, model, plan, device
        self._index = model.find(name)
        self.sites, lesson = open_sites(lesson, model.inputs.pixel_size_m, BUDGET_PX)
        if self._buildings() < MIN_BUILDINGS:
            raise _too_few(lesson)
        pictures = [picture for site in self.sites for picture in site.samples()]
        if not pictures:
            raise RooftraceError(
                f"The buildings of {lesson.labels.name} lie on nodata. Check the image, and their CRS."
            )

        embeddings, siblings = embed(model, pictures), catalogue_of(ModelSet((model,)), model)
        self._parent = model.regions[nearest_region(siblings, pictures) if self._index is None else self._index]
        if self._index is None:
            self._region = replace(self._parent, name=name, zoom=self._suitable_zoom(), lessons=())
        else:
            self._region, embeddings = self._parent, [*self._parent.embeddings, *embeddings]
        chosen = np.random.default_rng(0).permutation(len(embeddings))[:MAX_EMBEDDINGS]
        # A version for the other quality may have learnt the very labels that are now held out.
        alike = ModelSet(tuple(each for each in models.models if each.quality == quality))
        so_far = catalogue_of(alike, models.general(quality), AUTO if self._index is None else name)
        self._predictor = Predictor(so_far, kind_of(device))
        self._consult(self.sites)
        earlier = self._earlier_sites()
        self._region = replace(
            self._region, embeddings=np.array(embeddings, np.float16)[chosen], lessons=(*self._region.lessons, lesson)
        )
        self.tiles = [
            pair for site in self._hold_out(earlier) for pair in site.tiles(self._region.zoom, model.inputs.brighten)
        ]
        if not held_buildings(self.sites):
            raise _too_few(lesson)
        self._earlier_tiles = [
            tile for site in earlier for tile, _ in site.tiles(self._region.zoom, model.inputs.brighten)
        ]

    def _buildings(self) -> int:
        return sum(int(site.buildings.sum()) for site in self.sites)

    def _suitable_zoom(self) -> float:
        pixel_m = np.median([raster.pixel_size_m for site in self.sites for raster in site.mosaic.rasters])
        roof_px = np.median(np.concatenate([shapely.area(site.labels) for site in self.sites]))
        small = roof_px * self._model.inputs.pixel_size_m**2 < ZOOM_UNDER_ROOF_M2
        return ZOOM if pixel_m < ZOOM_UNDER_PIXEL_M and small else 1.0

    def _consult(self, sites: Iterable[Site]) -> None:
        for site in sites:
            site.consult(self._predictor)

    def _earlier_sites(self) -> list[Site]:
        """The region's earlier lessons, as far as their imagery is still there. They are learnt again."""
        sites, lessons = [], self._region.lessons
        self._may_forget = self._index is not None and not lessons
        for lesson in lessons:
            try:
                found, _ = open_sites(lesson, self._model.inputs.pixel_size_m, BUDGET_PX / 2 / len(lessons))
                self._consult(found)
                sites += found
            except RooftraceError as error:
                log.warning("An earlier lesson cannot be repeated, so the region will change less. %s", error)
                self._may_forget = True
        return sites

    def _hold_out(self, earlier: Sequence[Site]) -> list[Site]:
        """Prefer buildings that no earlier lesson has taught. On shared ground, the new labels hold."""
        rng = np.random.default_rng(self._plan.seed)
        for site in self.sites:
            fresh = site.buildings
            sources = {raster.source for raster in site.mosaic.rasters}
            for old in earlier:
                if old.mosaic.grid == site.mosaic.grid and sources & {raster.source for raster in old.mosaic.rasters}:
                    fresh = fresh & ~shapely.intersects(old.part, shapely.point_on_surface(site.labels))
                    old.part = shapely.difference(old.part, site.part)
            candidates = fresh if fresh.sum() >= MIN_BUILDINGS else site.buildings
            site.held = shapely.intersection(site.part, held_out(site.labels, candidates, rng))
        return self.sites

    def _crops(self, places: Iterable[list[Tile]], count: int = CROPS, strong: bool = False) -> Crops:
        places = [tiles for tiles in places if tiles]
        return Crops(
            places, [1.0] * len(places), [CROP_PX], count * CROP_PX**2, "strong" if strong else "plain", self._plan.seed
        )

    def _only(self, held: bool) -> list[Tile]:
        tiles = (replace(tile, known=tile.known * (mask == held)[..., None]) for tile, mask in self.tiles)
        if not (tiles_with_labels := [tile for tile in tiles if tile.known[..., BUILDING].any()]):
            raise RooftraceError("Most of the labelled buildings lie on nodata. Check the image, and the labels' CRS.")
        return tiles_with_labels

    def run(self, progress: Progress) -> tuple[ModelSet, Outcome]:
        """If the outcome is not `kept`, the set has the region as it was before, with the lesson noted."""
        plan, steps_done = self._plan, count(1)
        first, second, last, coding = (
            range(round(plan.steps * sum(PHASE_SHARES[:i])), round(plan.steps * sum(PHASE_SHARES[: i + 1])))
            for i in range(4)
        )

        def follow(steps: Iterable[float]) -> None:
            for _ in steps:
                progress(next(steps_done), plan.steps)

        held_crops = self._crops([self._only(held=True)])
        held_batches = [held_crops[step] for step in range(8)]
        crops = self._crops([self._only(held=False), self._earlier_tiles])
        start = restored(self._model, self._parent, self._device)
        network = copied(start)
        share_back = 0.5 if self._may_forget else 0.2

        def judged(trained: Network) -> _Candidate:
            network = drawn_back(trained, start.decoder, share_back)
            score, region = validate(*self._with(network, self._region), self.sites, kind_of(self._device))
            return _Candidate(network, score, region, mean_loss(network, held_batches))

        follow(learn(network, crops, first, plan.decoder_rate))
        frozen, frozen_network = judged(network), copied(network)

        # Distorted crops are the nearest thing at hand to the old regions' imagery.
        distorted = self._crops([[tile for tile, _ in self.tiles]], 2, strong=True)
        old = OldRegions(self._model, self._device, plan)
        penalty: Callable[[int], torch.Tensor] | None = None
        if plan.distillation_weight or plan.code_weight:
            penalty = lambda step: old.penalty(network.encoder, distorted[step].rgb)  # noqa: E731
        layers = architecture_of(self._model).adaptable if plan.encoder_layers is None else plan.encoder_layers
        follow(learn(network, crops, second, plan.decoder_rate / 2, plan.encoder_rate, layers, penalty))
        moved = judged(network)
        unseen = torch.cat([distorted[plan.steps + step].rgb for step in range(16)])
        agreement = old.agreement(network.encoder, unseen)

        harmless = min(agreement.values()) >= MIN_AGREEMENT
        gains = moved.score.f1 >= frozen.score.f1 + MIN_SECOND_PHASE_GAIN and moved.loss < frozen.loss
        second_kept = not plan.guarded or (harmless and gains)
        best, network = (moved, network) if second_kept else (frozen, frozen_network)
        before = score_before(self.sites)
        outcome = Outcome(
            region=self._region.name,
            kept=best.score > before or not plan.guarded,
            f1_before=before.f1,
            f1_after=best.score.f1,
            buildings=self._buildings(),
            held_out=held_buildings(self.sites),
            area_m2=round(sum(site.part.area for site in self.sites) * self._model.inputs.pixel_size_m**2),
            area_inferred=self.sites[0].inferred,
            unlabelled_roofs=sum(site.left_out for site in self.sites),
            second_phase="kept" if second_kept else "no better" if harmless else "harmful",
            agreement=agreement if second_kept else dict.fromkeys(agreement, 1.0),
        )
        if not outcome.kept:
            unchanged = replace(self._parent, name=self._region.name, embeddings=self._region.embeddings)
            return self._placed(self._model, replace(unchanged, lessons=self._region.lessons)), outcome

        # The held-out labels have done their job, and are the user's work too.
        crops = self._crops([[tile for tile, _ in self.tiles], self._earlier_tiles])
        follow(learn(network, crops, last, plan.decoder_rate / 2))
        network = drawn_back(network, start.decoder, share_back)
        autoencoder = train_autoencoder(network, crops, range(coding.start, plan.steps + 1))
        region = replace(best.region, autoencoder=stored_weights(autoencoder))
        progress(plan.steps, plan.steps)
        return self._placed(*self._with(network, region)), outcome

    def _with(self, network: Network, region: Region) -> tuple[Model, Region]:
        return (
            replace(self._model, encoder=stored_weights(network.encoder)),
            replace(region, weights=stored_weights(network.decoder)),
        )

    def _placed(self, model: Model, region: Region) -> ModelSet:
        index = len(model.regions) if self._index is None else self._index
        regions = *model.regions[:index], region, *model.regions[index + 1 :]
        return self._models.swapped(self._model, replace(model, regions=regions))


def _too_few(lesson: Lesson) -> RooftraceError:
    where = "in the area" if lesson.area else "on the imagery"
    return RooftraceError(
        f"{lesson.labels.name} has too few buildings {where} to learn from. "
        f"Label at least {MIN_BUILDINGS}, in a few blocks; 100 teach far better."
    )
