"""Learning one class's references from unsegmented scenes.

A seed is a guess at where the object is in one scene, its anchor. The seed is searched for in the
other scenes, its best matches are aligned, and the region in which they agree becomes its mask.
The first seeds are discs that recur in this class and not in others. Later ones are the places
where the references so far fit a scene fairly well, so the model grows from view to view.
"""

from collections.abc import Sequence

import numpy as np

from coilbench.models.robust.align import GRADIENTS
from coilbench.models.robust.propose import Proposer
from coilbench.models.robust.references import Reference, girths_of
from coilbench.models.robust.seed import MANY_SCENES, Matured, Seed
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import Templates
from coilbench.models.robust.training_scene import TrainingScene
from coilbench.picture import Array

_DISC_GIRTHS = (0.3, 0.19, 0.3, 0.19, 0.42, 0.19)  # of the shorter side, tried in turn
_DISC_ANCHORS, _DISC_TRIES = 3, 2  # scenes to cut discs from, and the best discs to try of each
_DISC_POOL, _LEAST_POOL = 96, 72  # scenes to search
_DISC_SCALES = (0.62, 1.6)
_OWN_MATCHES, _RIVAL_MATCHES = 3, 2  # the best scenes of each kind, by which a disc is judged
_RIVAL_WEIGHT = 0.8
_LEVELS_TRIED = 3  # for each reference in each scene
_MEDIUM_STEPS, _FINE_STEPS = 4, 3
_EXPLAINED = 0.92  # the correlation from which a scene has nothing new to show
_MOST_USED = 0.6  # of a new reference's members, the share that others may have used
_GIRTH_SLACK = 1.3
_LEAST_LOCATED = 0.3  # with a smaller share of the scenes located, the object has not been found
_CONVINCING = {False: (0.4, 0.8), True: (0.5, 0.77)}  # located share and best match, by `_many`
_STEADY = 0.55  # the median match that does for a clear one, which other views may never give
_LENIENCY, _MOST_LENIENCY = 0.03, 0.12  # for each fruitless attempt, as no view may recur
_MOSTLY = 0.9  # with this share of the scenes located, the rest is not worth new discs


class Learner:
    """Grows the references of one class.

    rivals : scenes of other classes
    """

    def __init__(
        self,
        scenes: Sequence[TrainingScene],
        rivals: Sequence[TrainingScene],
        covariance: Array,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.scenes, self.rivals, self.rng = list(scenes), list(rivals), rng
        self.covariance, self.settings = covariance, settings
        self.turns = scenes[0].angle is None
        self.references: list[Reference] = []
        self.girths: list[float] = []  # of the members, as shares of their scenes
        self._many = len(scenes) >= MANY_SCENES
        self._leniency = 0.0  # by which a disc may fall short of `least_first_agreement`
        self._tried: set[int] = set()
        self._girths_trusted = False  # whether `girths` may narrow the search

    def learn(self, known: Sequence[Reference] = ()) -> list[Reference]:
        """The references that the scenes add to the `known` ones; empty if nothing recurs."""
        settings = self.settings
        attempts, fruitful = 0, True
        self._locate(known)
        for _ in range(settings.max_rounds):
            self._girths_trusted = self.located() >= _LEAST_LOCATED
            if seeds := self._grown_seeds():
                self._develop(seeds, self._pool(None), self._girth_range())
            elif self._worth_discs(attempts, fruitful) and (anchors := self._disc_anchors()):
                new = self._try_discs(anchors, self._disc_share(attempts))
                self._girths_trusted = True  # by the new references, while they are looked for
                self._locate(new)
                attempts += 1
                fruitful = bool(new)
                self._leniency = min(self._leniency + _LENIENCY * (not new), _MOST_LENIENCY)
            else:
                break
            if len(self.references) >= settings.max_references:
                break
        return self.references[: settings.max_references]

    def located(self) -> float:
        """The share of the scenes in which some reference was found."""
        return float(np.mean([s.correlation >= self.settings.least_match for s in self.scenes]))

    def convinced(self) -> bool:
        """Whether the references are an object's, and not strokes or corners that recur."""
        girths = [reference.girth for reference in self.references]
        if not girths or np.median(girths) < self.settings.least_size:
            return False
        matches = [scene.correlation for scene in self.scenes]
        share, clear = _CONVINCING[self._many]
        steady = self._many and bool(np.median(matches) >= _STEADY)
        return self.located() >= share and (max(matches) >= clear or steady)

    def _open(self) -> list[TrainingScene]:
        waiting = [s for s in self.scenes if not s.used and s.correlation < _EXPLAINED]
        return [waiting[index] for index in self.rng.permutation(len(waiting))]

    def _pool(self, most: int | None) -> list[TrainingScene]:
        """The open scenes, and where they are few, others too."""
        waiting = self._open()[:most]
        rest = [s for s in self.scenes if s.used or s.correlation >= _EXPLAINED]
        extra = self.rng.permutation(len(rest))[: max(0, _LEAST_POOL - len(waiting))]
        return waiting + [rest[index] for index in extra]

    def _girth_range(self) -> tuple[float, float]:
        if len(self.girths) < 2 or not self._girths_trusted:
            return self.settings.train_size_range[0], self.settings.train_size_range[1]
        low, high = np.quantile(self.girths, (0.05, 0.95))
        slack = _GIRTH_SLACK if len(self.girths) > 24 else _GIRTH_SLACK**2
        return low / slack, high * slack

    def _grown_seeds(self) -> list[Seed]:
        found = [s for s in self._open() if s.correlation >= self.settings.least_match]
        found.sort(key=lambda scene: -scene.correlation)
        count = min(self.settings.seeds_per_round, len(found), 4 * len(self.references) + 2)
        surer = found[: max(count, round(0.75 * len(found)))]
        chosen = [surer[(2 * n + 1) * len(surer) // (2 * count)] for n in range(count)]
        return [Seed.cut(s, s.pose, s.parent.mask, True) for s in chosen if s.parent]

    def _worth_discs(self, attempts: int, fruitful: bool) -> bool:
        """After so many attempts with discs, of which the last was `fruitful` or not."""
        located = self.located()
        hopeful = located < _LEAST_LOCATED or (fruitful and located < _MOSTLY)
        patient = self._many and located < _CONVINCING[True][0]
        return (hopeful or patient) and attempts < len(_DISC_GIRTHS) * (1 + patient)

    def _disc_anchors(self) -> list[TrainingScene]:
        """Open scenes to cut discs from. One serves again only while the object is not found."""
        anchors = [s for s in self._open() if s.view not in self._tried][:_DISC_ANCHORS]
        if not anchors and self.located() < _LEAST_LOCATED:
            anchors = self._open()[:_DISC_ANCHORS]
        return anchors if len(self.scenes) > 1 else []

    def _disc_share(self, attempts: int) -> float:
        """The next discs' girth, as a share of the shorter side."""
        if self._girths_trusted and self.girths:
            return float(np.median(self.girths))
        return _DISC_GIRTHS[attempts % len(_DISC_GIRTHS)]

    def _try_discs(self, anchors: list[TrainingScene], share: float) -> list[Reference]:
        """Try the discs that best tell this class from others; return the new references."""
        self._tried |= {anchor.view for anchor in anchors}
        seeds = [seed for anchor in anchors for seed in Seed.discs(anchor, share)]
        pool = self._pool(_DISC_POOL)
        poses, scores = self._search_discs(seeds, pool + self.rivals, share)
        own_scores, rival_scores = np.hsplit(scores, [len(pool)])
        ranked = np.argsort(-_merits(own_scores, rival_scores))
        before = len(self.references)
        for anchor in anchors:
            of_anchor = [n for n in ranked if seeds[n].anchor is anchor]
            for n in of_anchor[:_DISC_TRIES]:
                self._mature(seeds[n], pool, poses[n, : len(pool)], own_scores[n])
        return self.references[before:]

    def _search_discs(
        self, seeds: list[Seed], scenes: list[TrainingScene], share: float
    ) -> tuple[Array, Array]:
        """Like `_search`, but a disc scores nothing in the scene that it was cut from."""
        girths = share * _DISC_SCALES[0], share * _DISC_SCALES[1]
        poses, scores = self._search([seed.reference for seed in seeds], scenes, girths)
        at_home = np.array([[scene is seed.anchor for scene in scenes] for seed in seeds])
        scores[at_home] = 0
        return poses, scores

    def _search(
        self,
        references: Sequence[Reference],
        scenes: Sequence[TrainingScene],
        girths: tuple[float, float],
    ) -> tuple[Array, Array]:
        """Each reference's best pose (references, scenes, 6) in each scene, and its correlation."""
        settings, count = self.settings, len(references)
        proposer = Proposer(references, self.covariance, self.turns, settings)
        medium = Templates.of(references, settings.medium_resolution, settings)
        poses, scores = np.zeros((count, len(scenes), 6)), np.zeros((count, len(scenes)))
        for number, scene in enumerate(scenes):
            starts = proposer.each(scene.levels(*girths), _LEVELS_TRIED)
            fitted, measures = medium.fit(scene.features, *starts, _MEDIUM_STEPS, scene.turning)
            correlations = measures[:, GRADIENTS].reshape(count, -1)
            best = correlations.argmax(axis=1)
            poses[:, number] = fitted.reshape(count, -1, 6)[np.arange(count), best]
            scores[:, number] = correlations.max(axis=1)
        return poses, scores

    def _locate(self, references: Sequence[Reference]) -> None:
        """Search all the open scenes with finished references."""
        if references and (scenes := self._open()):
            poses, _ = self._search(references, scenes, self._girth_range())
            self._note(references, scenes, poses)

    def _note(
        self, references: Sequence[Reference], scenes: Sequence[TrainingScene], poses: Array
    ) -> None:
        """Align the references from `poses`, and let each scene keep the best one yet."""
        fine = Templates.of(references, self.settings.fine_resolution, self.settings)
        girths = self._girth_range()
        for number, scene in enumerate(scenes):
            if not scene.used:
                fitted, scores = self._fit_within(girths, fine, scene, poses[:, number])
                best = int(scores.argmax())
                scene.keep_if_better(references[best], fitted[best], scores[best])

    def _fit_within(
        self, girths: tuple[float, float], templates: Templates, scene: TrainingScene, poses: Array
    ) -> tuple[Array, Array]:
        """Each template's aligned pose and its correlation, which is 0 outside `girths`."""
        each = np.arange(len(poses))
        fitted, measures = templates.fit(
            scene.features, each, poses, _FINE_STEPS, scene.turning, self.settings.stiffness
        )
        low, high = girths
        shares = girths_of(fitted) / scene.side
        return fitted, measures[:, GRADIENTS] * ((shares >= low) & (shares <= high))

    def _develop(
        self, seeds: list[Seed], pool: list[TrainingScene], girths: tuple[float, float]
    ) -> None:
        poses, scores = self._search([seed.reference for seed in seeds], pool, girths)
        before, matured = len(self.references), []
        for seed, of_seed, its_scores in zip(seeds, poses, scores, strict=True):
            if (moved := self._mature(seed, pool, of_seed, its_scores)) is not None:
                matured.append(moved)
            seed.anchor.used = True
        if matured:
            self._note(self.references[before:], pool, np.array(matured))

    def _mature(
        self, seed: Seed, pool: list[TrainingScene], poses: Array, scores: Array
    ) -> Array | None:
        """Keep the seed's reference if it is new and of a likely girth; return its poses then."""
        if seed.anchor.used:
            return None
        settings = self.settings
        first = settings.least_first_agreement - self._leniency * self._many
        matured = seed.mature(pool, poses, scores, settings)
        if matured is None or matured.correlation < (
            settings.least_agreement if seed.outlined else first
        ):
            return None
        shares = [float(girths_of(pose)) / member.side for member, pose in matured.alike]
        if not self._is_likely(shares[0]):
            return None
        repeated = _is_repeated(matured)
        for member, pose in matured.alike:
            member.use(pose, matured.correlation)
        if repeated:
            return None
        self.girths += shares
        self.references.append(matured.reference)
        return matured.poses

    def _is_likely(self, share: float) -> bool:
        """Whether the object may have this girth, as a share of the shorter side."""
        low, high = self._girth_range()
        return low / _GIRTH_SLACK <= share <= high


def _is_repeated(matured: Matured) -> bool:
    return bool(np.mean([member.used for member, _ in matured.alike]) > _MOST_USED)


def _merits(own_scores: Array, rival_scores: Array) -> Array:
    """(discs,): how much better each matches its own class's scenes than the rivals, if any."""
    merits = _mean_of_best(own_scores, _OWN_MATCHES)
    if rival_scores.size:
        merits -= _RIVAL_WEIGHT * _mean_of_best(rival_scores, _RIVAL_MATCHES)
    return merits


def _mean_of_best(scores: Array, count: int) -> Array:
    return np.sort(scores, axis=1)[:, -count:].mean(axis=1)
