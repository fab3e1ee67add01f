"""One teaching: from a set of models and a lesson to a new set, or to the reason why there is none."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np
import shapely
import torch

from rooftrace.analysis.alignment import Offset
from rooftrace.errors import RooftraceError
from rooftrace.inference.openvino_runtime import measured_ranges
from rooftrace.inference.prediction import Predictor
from rooftrace.inference.region_choice import embed, nearest_region
from rooftrace.inference.torch_runtime import kind_of
from rooftrace.model.architectures import architecture_of, restored, stored_weights
from rooftrace.model.catalogue import catalogue_of
from rooftrace.model.channels import BUILDING
from rooftrace.model.model_set import ModelSet
from rooftrace.model.network import Network
from rooftrace.model.records import AUTO, Lesson, Model, Region, Weights
from rooftrace.options import Progress, Quality
from rooftrace.output.features import Features
from rooftrace.pipeline.outcome import ENOUGH_BUILDINGS, Outcome, SecondPhase
from rooftrace_training.autoencoder import train_autoencoder
from rooftrace_training.data.crops import Crops
from rooftrace_training.data.tiles import Tile

from .labelled_part import folds
from .lifelong import OldRegions, Plan, averaged, copied, drawn_back, learn, mean_loss
from .sites import Site, open_sites
from .validation import Trial, calibrated, held_buildings, score, trials_before, trials_of

log = logging.getLogger(__name__)

MIN_BUILDINGS = 12
BUDGET_PX = 25e6
CROP_PX, CROPS = 160, 6
MAX_EMBEDDINGS = 768
ZOOM, ZOOM_UNDER_PIXEL_M, ZOOM_UNDER_ROOF_M2 = 1.5, 0.21, 150
"""Small houses in fine imagery come apart better when the network sees them enlarged."""
TRIAL_SHARE, ENCODER_SHARE, AUTOENCODER_SHARE = 0.59, 0.17, 0.04
"""Of the steps: learning with some labels held out, which the encoder's phase is a part of; and the autoencoder."""
FOLDS, FOLDS_OF_FEW = 5, 3
"""One of the folds is held out. Of too few buildings to judge by that, each fold is in turn."""
COARSE_PIXEL_M = 0.8
MIN_AGREEMENT = 0.975
MIN_SECOND_PHASE_GAIN = 0.01
CLOSE_CALL, MAX_OPINIONS = 0.05, 3
"""One fold is a noisy judge. Where F1 falls by less than this, further folds are heard before a result is rejected."""
RANGE_BATCHES = 4


@dataclass(frozen=True)
class _Candidate:
    network: Network
    region: Region
    trials: list[Trial]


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
        self._few = self._buildings() < ENOUGH_BUILDINGS
        self._folds = self._dealt(earlier)
        if not held_buildings(self._hold_out(0)):
            raise _too_few(lesson)
        self.verdict: list[Features] = []
        """Once it has run: the held-out buildings, as the layers `before` and `after`."""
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

    def _dealt(self, earlier: Sequence[Site]) -> list[list[shapely.Geometry]]:
        """Each site's folds. They prefer buildings that no earlier lesson taught. New labels overrule old ones."""
        rng, dealt = np.random.default_rng(self._plan.seed), []
        for site in self.sites:
            fresh = site.buildings
            sources = {raster.source for raster in site.mosaic.rasters}
            for old in earlier:
                if old.mosaic.grid == site.mosaic.grid and sources & {raster.source for raster in old.mosaic.rasters}:
                    fresh = fresh & ~shapely.intersects(old.part, shapely.point_on_surface(site.labels))
                    old.part = shapely.difference(old.part, site.part)
            candidates = fresh if fresh.sum() >= MIN_BUILDINGS else site.buildings
            dealt.append(folds(site.labels, candidates, FOLDS_OF_FEW if self._few else FOLDS, rng))
        return dealt

    def _hold_out(self, fold: int) -> list[Trial]:
        """And say how the model did there so far."""
        for site, grounds in zip(self.sites, self._folds, strict=True):
            site.held = shapely.intersection(site.part, grounds[fold])
        zoom, brighten = self._region.zoom, self._model.inputs.brighten
        self.tiles = [pair for site in self.sites for pair in site.tiles(zoom, brighten)]
        return trials_before(self.sites)

    def _may_need_encoder(self) -> bool:
        """The small encoder has little to learn of imagery like its own. A few labels cannot show a gain."""
        rasters = (raster for site in self.sites for raster in site.mosaic.rasters)
        unlike = any(len(set(each.encoding.bands.colour)) < 3 or each.pixel_size_m > COARSE_PIXEL_M for each in rasters)
        return not self._plan.guarded or (not self._few and (unlike or self._model.quality == "best"))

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
        plan, self._progress, self._steps_done = self._plan, progress, count(1)
        self._start = restored(self._model, self._parent, self._device)
        moving = round(ENCODER_SHARE * plan.steps) if self._may_need_encoder() else 0
        trying, coding = round(TRIAL_SHARE * plan.steps), round((1 - AUTOENCODER_SHARE) * plan.steps)
        before, best = self._teach_decoder(trying - moving, FOLDS_OF_FEW if self._few and not moving else 1)
        second_phase: SecondPhase = "skipped"
        agreement = {region.name: 1.0 for region in self._model.regions}
        if moving:
            second_phase, moved, changed = self._move_encoder(best, range(trying - moving, trying))
            best, agreement = (moved, changed) if second_phase == "kept" else (best, agreement)
        if plan.guarded and not self._few and second_phase != "kept":
            before, best = self._reconsidered(before, best, trying - moving)
        self.verdict = [each.features(name) for name, x in (("before", before), ("after", best.trials)) for each in x]
        shift = Offset.of(np.concatenate([site.offsets for site in self.sites]))
        outcome = Outcome(
            region=self._region.name,
            kept=score(best.trials) > score(before) or not plan.guarded,
            f1_before=score(before).f1,
            f1_after=score(best.trials).f1,
            buildings=self._buildings(),
            held_out=held_buildings(before),
            area_m2=round(sum(site.part.area for site in self.sites) * self._model.inputs.pixel_size_m**2),
            area_inferred=self.sites[0].inferred,
            unlabelled_roofs=sum(site.left_out for site in self.sites),
            second_phase=second_phase,
            agreement=agreement,
            shift=shift if shift.length_m else None,
        )
        if not outcome.kept:
            unchanged = replace(self._parent, name=self._region.name, embeddings=self._region.embeddings)
            return self._placed(self._model, replace(unchanged, lessons=self._region.lessons)), outcome

        # The held-out labels have done their job, and are the user's work too.
        crops = self._crops([[tile for tile, _ in self.tiles], self._earlier_tiles])
        self._follow(learn(best.network, crops, range(trying, coding), plan.decoder_rate / 2))
        network = self._drawn_back(best.network)
        autoencoder = train_autoencoder(network, crops, range(coding, plan.steps + 1))
        progress(plan.steps, plan.steps)
        model, region = self._with(network, replace(best.region, autoencoder=stored_weights(autoencoder)))
        pictures = (rgb for step in range(RANGE_BATCHES) for rgb in crops[step].rgb.numpy())
        ranges = self._widened(measured_ranges(model, region, pictures))
        return self._placed(model, replace(region, ranges=ranges)), outcome

    def _widened(self, ranges: Weights) -> Weights:
        """A lesson shows little of what the region will meet."""
        both = {name: np.array([own, self._parent.ranges.get(name, own)]) for name, own in ranges.items()}
        return {name: np.array([each[:, 0].min(axis=0), each[:, 1].max(axis=0)]) for name, each in both.items()}

    def _teach_decoder(self, steps: int, folds: int) -> tuple[list[Trial], _Candidate]:
        """With how the model did before. Each fold gets its share of the steps."""
        shares = (range(steps * fold // folds, steps * (fold + 1) // folds) for fold in range(folds))
        before, after, networks = zip(*map(self._try_fold, range(folds), shares, strict=True), strict=True)
        return [*chain(*before)], _Candidate(averaged(networks), *calibrated(self._region, [*chain(*after)]))

    def _try_fold(self, fold: int, steps: range) -> tuple[list[Trial], list[Trial], Network]:
        """Before and after."""
        before, network = self._hold_out(fold), copied(self._start)
        crops = self._crops([self._only(held=False), self._earlier_tiles])
        self._follow(learn(network, crops, steps, self._plan.decoder_rate))
        return before, self._trials(network), network

    def _reconsidered(self, before: list[Trial], best: _Candidate, steps: int) -> tuple[list[Trial], _Candidate]:
        """The verdict is then on all the folds that were heard."""
        for fold in range(1, MAX_OPINIONS):
            if score(best.trials) > score(before) or score(best.trials).f1 < score(before).f1 - CLOSE_CALL:
                break
            earlier, later, network = self._try_fold(fold, range(steps))
            before = before + earlier
            best = _Candidate(averaged([best.network, network]), *calibrated(self._region, best.trials + later))
        return before, best

    def _move_encoder(self, frozen: _Candidate, steps: range) -> tuple[SecondPhase, _Candidate, dict[str, float]]:
        """With the old regions' agreement."""
        plan, network = self._plan, copied(frozen.network)
        # Distorted crops are the nearest thing at hand to the old regions' imagery.
        distorted = self._crops([[tile for tile, _ in self.tiles]], 2, strong=True)
        old = OldRegions(self._model, self._device, plan)
        penalty: Callable[[int], torch.Tensor] | None = None
        if plan.distillation_weight or plan.code_weight:
            penalty = lambda step: old.penalty(network.encoder, distorted[step].rgb)  # noqa: E731
        layers = architecture_of(self._model).adaptable if plan.encoder_layers is None else plan.encoder_layers
        crops = self._crops([self._only(held=False), self._earlier_tiles])
        self._follow(learn(network, crops, steps, plan.decoder_rate / 2, plan.encoder_rate, layers, penalty))
        moved = _Candidate(network, *calibrated(self._region, self._trials(network)))
        agreement = old.agreement(network.encoder, torch.cat([distorted[plan.steps + step].rgb for step in range(16)]))
        if not plan.guarded:
            return "kept", moved, agreement
        if min(agreement.values()) < MIN_AGREEMENT:
            return "harmful", moved, agreement
        held = self._crops([self._only(held=True)])
        now, then = (
            mean_loss(self._drawn_back(each.network), map(held.__getitem__, range(8))) for each in (moved, frozen)
        )
        gains = score(moved.trials).f1 >= score(frozen.trials).f1 + MIN_SECOND_PHASE_GAIN and now < then
        return "kept" if gains else "no better", moved, agreement

    def _follow(self, steps: Iterable[float]) -> None:
        for _ in steps:
            self._progress(min(next(self._steps_done), self._plan.steps - 1), self._plan.steps)

    def _drawn_back(self, network: Network) -> Network:
        return drawn_back(network, self._start.decoder, 0.5 if self._may_forget else 0.2)

    def _trials(self, network: Network) -> list[Trial]:
        return trials_of(*self._with(self._drawn_back(network), self._region), self.sites, kind_of(self._device))

    def _with(self, network: Network, region: Region) -> tuple[Model, Region]:
        return (
            replace(self._model, encoder=stored_weights(network.encoder)),
            replace(region, weights=stored_weights(network.decoder), ranges={}),
        )

    def _placed(self, model: Model, region: Region) -> ModelSet:
        index = len(model.regions) if self._index is None else self._index
        regions = *model.regions[:index], region, *model.regions[index + 1 :]
        return self._models.swapped(self._model, replace(model, regions=regions))


def _too_few(lesson: Lesson) -> RooftraceError:
    where = "in the area" if lesson.area else "on the imagery"
    return RooftraceError(
        f"{lesson.labels.name} has too few buildings {where} to learn from. "
        f"Label at least {MIN_BUILDINGS}, in a few blocks; {ENOUGH_BUILDINGS} teach far better."
    )
