"""One point through one frame: each stage gives an estimate, they are fused, and it is committed.

No point's result depends on any other point. Lengths are working pixels, and scores are log odds.
"""

import torch
from torch import Tensor

from cyctrack.model.sampling import inside, length
from cyctrack.tracking.backdrop import SPECK_RADII
from cyctrack.tracking.camera import STILL, Camera
from cyctrack.tracking.points import subpixel
from cyctrack.tracking.points.close_up import CloseUps
from cyctrack.tracking.points.course import LEAP, Forecast, advance, forecast, guided, refinding
from cyctrack.tracking.points.estimate import Estimate, fuse
from cyctrack.tracking.points.gliding import glide
from cyctrack.tracking.points.memory import Guide, Memory, Sighting
from cyctrack.tracking.points.movers import LEFT_BEHIND, Movers
from cyctrack.tracking.points.neighbours import Neighbours
from cyctrack.tracking.points.plain import doubted
from cyctrack.tracking.points.rivals import Rivals
from cyctrack.tracking.points.subpixel import Fit
from cyctrack.tracking.points.templates import LATEST, MARK, Matched, Matcher
from cyctrack.tracking.points.turning import Turning
from cyctrack.tracking.views import View, Viewer

DISTINCT, AMBIGUOUS = 0.1, 8.0
"""Found off course with no lead over its rivals, a point loses this much; with that lead, none."""
RIVALLED = 2.5
"""Lost by a hidden point, even on its course, for a match that is more like one of its rivals."""
MARK_KNOWS = 5.0
"""With this score from its mark's template, a point is not on the backdrop or the wrong speck."""
CREEPS_ABOVE = 0.1
"""Working pixels a frame. A creeping camera makes the ground itself stand out, and fade again."""
MISFIT_ABOVE = 0.1
"""A patch that leaves more of its variance unexplained may have slipped off its thing."""
SLIPPED = 0.5
"""The templates are taken again if another stage overrules them by more."""
PLACED_SCORE = 4.0
"""The least score of a point that a close-up has found."""
STEADY_SPIN = 0.05
"""Radians a frame, beyond which a point does not glide."""
BLANK_BELOW = 4
"""Levels between the darkest and lightest pixels round a mark: there is nothing to follow."""


class Follower:
    """A `light` one, for return trips, needs no look-alikes, neighbours or last decimals."""

    def __init__(self, viewer: Viewer, light: bool = False) -> None:
        self.viewer, self.light = viewer, light
        self.matcher = Matcher(viewer.network, viewer.preset.matching)

    def start(self, view: View, source_xy: Tensor) -> Memory:
        """Remember the points at (N, 2) source positions of a frame."""
        viewer, matcher, xy = self.viewer, self.matcher, self.viewer.to_working(source_xy)
        templates = matcher.start(view.encoded, xy)
        turning = Turning.start(view, templates)
        darkest, lightest = turning.window.flatten(2).aminmax(dim=2)
        accompanied = viewer.preset.neighbours and not self.light
        return Memory(
            templates,
            turning,
            Movers.start(view.picture, view.foreground, xy),
            (lightest - darkest).amax(1) < BLANK_BELOW,
            None if self.light else Rivals.start(matcher, view.encoded, templates),
            Neighbours.start(matcher, view, xy) if accompanied else None,
            None if view.luma is None else subpixel.take_patches(view.luma, source_xy),
            None if view.luma is None else CloseUps.start(viewer, matcher, view, templates),
        )

    def step(
        self, memory: Memory, view: View, motion: Camera | Guide, hidden: Tensor | None = None
    ) -> Sighting:
        """Move the points on to `view`, in `memory`. The user says that the (N,) `hidden` are."""
        if isinstance(motion, Guide):
            memory.turning.spin[:] = motion.turn
            return self._search(memory, view, STILL, guided(memory.templates, motion.xy), hidden)
        ahead = forecast(memory.templates, motion)
        if not self.viewer.may_glide(view.frame):
            return self._search(memory, view, motion, ahead, hidden)
        estimate, easy = glide(memory.templates, ahead, motion)
        fit = self._align(memory, view, estimate)
        easy = (easy & self._is_plain(memory, fit)) | (self.viewer.preset.glides == "always")
        if hidden is not None:
            easy &= ~hidden
        if easy.all():
            return self._glide(memory, view, motion, ahead, estimate, fit)
        if not easy.any():
            return self._search(memory, view, motion, ahead, hidden)
        hard = (~easy).nonzero()[:, 0]
        part, covered = memory[hard], None if hidden is None else hidden[hard]
        # It is quicker to let all glide, and put the hard ones right, than to part their memory.
        sighting = self._glide(memory, view, motion, ahead, estimate, fit)
        sighting[hard] = self._search(part, view, motion, ahead.of(hard), covered)
        memory[hard] = part
        return sighting

    def _is_plain(self, memory: Memory, fit: Fit | None) -> Tensor:
        """(N,): whether no stage but the network's has a reason to look at each point."""
        small = memory.movers.on_speck
        if memory.close_ups and fit:
            small = (small | memory.close_ups.small) & (fit.misfit > MISFIT_ABOVE)
        fresh = memory.templates.score.isposinf()
        return ~(small | fresh) & (memory.turning.spin.abs() < STEADY_SPIN)

    def _glide(
        self,
        memory: Memory,
        view: View,
        camera: Camera,
        ahead: Forecast,
        estimate: Estimate,
        fit: Fit | None,
    ) -> Sighting:
        xy, score = estimate.xy, estimate.score.masked_fill(memory.blank, -torch.inf)
        advance(memory.templates, ahead, xy, score, camera, self.viewer.working_size)
        memory.templates.ages += 1
        source_xy = self._polish(memory, view, estimate, fit)
        memory.turning.coast()
        (mark_score, lead), none = torch.full((2, len(xy)), torch.nan), torch.zeros_like(score)
        return Sighting(source_xy, xy, score, mark_score, lead, none, memory.turning.angle.clone())

    def _search(
        self, memory: Memory, view: View, camera: Camera, ahead: Forecast, hidden: Tensor | None
    ) -> Sighting:
        course, frame = memory.templates, view.encoded
        matched, lead = self._match(memory, view, ahead)
        rough = matched.estimate
        if memory.neighbours:
            rough = memory.neighbours.vote(self.matcher, frame, camera, rough)
        fit = self._align(memory, view, rough)
        others = [
            self._look_closely(memory, view, ahead, rough, fit),
            self._find_speck(memory, view, ahead, rough, matched.mark_score),
        ]
        estimate = rough
        if found := [other for other in others if other]:
            answers = Estimate.stack([*found, rough])
            estimate = fuse(answers, answers.score > 0, SLIPPED)[0]
        absent = memory.blank if hidden is None else memory.blank | hidden
        estimate = estimate._replace(
            xy=estimate.xy.where(~absent[:, None], ahead.xy),
            score=estimate.score.masked_fill(absent, -torch.inf),
        )
        refound = refinding(course, ahead, estimate.xy)
        source_xy = self._commit(memory, view, camera, ahead, matched, rough, estimate, fit)
        if hidden is not None:  # whatever it was following, that was not the point
            course.looks.values[hidden, LATEST:] = course.looks.values[hidden, MARK, None]
        score = estimate.score.where(inside(source_xy, self.viewer.size), -torch.inf)
        angle = memory.turning.angle.clone()
        return Sighting(source_xy, estimate.xy, score, matched.mark_score, lead, refound, angle)

    def _match(self, memory: Memory, view: View, ahead: Forecast) -> tuple[Matched, Tensor]:
        """The templates' estimate, doubted if it is off course, a look-alike or left behind."""
        course, frame, foreground = memory.templates, view.encoded, view.foreground
        turned = memory.turning.marks(self.viewer.network, self.matcher)
        bonus = memory.movers.bonus(foreground) if foreground else None
        matched = self.matcher.find(course, frame, ahead, turned, bonus)
        xy = matched.estimate.xy
        reach = LEAP * (1 + 2 * course.score.isposinf()) + (course.hidden_for / 2).clamp(max=LEAP)
        astray = (2 * ahead.distance(xy) / reach - 2).clamp(0, 1)
        lead, lost = torch.zeros(len(xy)), torch.zeros(len(xy))
        if memory.rivals:
            lead = memory.rivals.lead(frame, xy)
            lost += AMBIGUOUS * astray * (1 - lead / DISTINCT).clamp(0, 1)
            lost += RIVALLED * (course.hidden_for > 0) * (-2 * lead / DISTINCT).clamp(0, 1)
        if foreground:
            behind = memory.movers.left_behind(foreground, xy, astray > 0)
            excused = (matched.mark_score > MARK_KNOWS) | (length(ahead.drift) > CREEPS_ABOVE)
            lost += LEFT_BEHIND * (behind & ~(excused & (astray == 0)))
        return doubted(self.matcher, course, frame, ahead, matched, lost), lead

    def _align(self, memory: Memory, view: View, rough: Estimate) -> Fit | None:
        if not memory.patches or view.luma is None:
            return None
        start = self.viewer.to_source(rough.xy) + memory.patches.correction
        return subpixel.align(memory.patches, view.luma, start, memory.turning.spin)

    def _look_closely(
        self, memory: Memory, view: View, ahead: Forecast, rough: Estimate, fit: Fit | None
    ) -> Estimate | None:
        if not (memory.close_ups and fit and memory.close_ups.small.any()):
            return None
        slipped = length(self.viewer.to_working(fit.xy) - rough.xy) > SLIPPED
        doubts = (fit.misfit > MISFIT_ABOVE) | (rough.score <= 0) | slipped
        found = memory.close_ups.find(self.viewer, self.matcher, view, ahead, rough, doubts)
        if not found:
            return None
        sure = found.score > 0
        if view.foreground:
            sure &= ~memory.movers.left_behind(view.foreground, found.xy, torch.zeros_like(sure))
        return found._replace(score=found.score.clamp(min=PLACED_SCORE).where(sure, -torch.inf))

    def _find_speck(
        self, memory: Memory, view: View, ahead: Forecast, rough: Estimate, mark_score: Tensor
    ) -> Estimate | None:
        angle, foreground = memory.turning.angle + memory.turning.spin, view.foreground
        found = foreground and memory.movers.find(foreground, memory.templates, ahead, angle)
        if not found:
            return None
        near = length(found.xy - rough.xy) < SPECK_RADII[0]
        known = (rough.score > 0) & ~((mark_score < MARK_KNOWS) & (found.score > rough.score))
        # On the same speck, the network says better where.
        xy = rough.xy.where((near & (rough.score > 0))[:, None], found.xy)
        return found._replace(xy=xy, score=found.score.masked_fill(known & ~near, -torch.inf))

    def _commit(
        self,
        memory: Memory,
        view: View,
        camera: Camera,
        ahead: Forecast,
        matched: Matched,
        rough: Estimate,
        estimate: Estimate,
        fit: Fit | None,
    ) -> Tensor:
        """Make `estimate` what every stage remembers. Returns its (N, 2) source positions."""
        frame, (xy, _, score) = view.encoded, estimate
        visible = score > 0
        moved = visible & ((rough.score <= 0) | (length(xy - rough.xy) > SLIPPED))
        advance(memory.templates, ahead, xy, score, camera, frame.size)
        # A vote moves the track, but not the point's own templates: they are one of the voters.
        own = matched.estimate
        renewed = Estimate(
            xy.where(moved[:, None], own.xy),
            memory.templates.variances[:, LATEST].where(moved, own.variance),
            own.score.where(visible, -torch.inf),
        )
        trust = score.where(moved, matched.trust)
        self.matcher.renew(
            memory.templates, frame, Matched(renewed, trust, matched.mark_score), moved
        )
        rows = (visible & (xy != rough.xy).any(1)).nonzero()[:, 0]
        if memory.patches and fit and view.luma is not None and len(rows):
            memory.patches.correction[rows] = 0
            start, spin = self.viewer.to_source(xy[rows]), memory.turning.spin[rows]
            closer = subpixel.align(memory.patches[rows], view.luma, start, spin)
            for values, better in zip(fit, closer, strict=True):
                values[rows] = better
        source_xy = self._polish(memory, view, estimate, fit)
        if self.viewer.preset.turns:
            memory.turning.commit(frame, xy, visible)
        if view.foreground:
            memory.movers.commit(view.foreground, xy, visible, memory.turning.angle)
        return source_xy

    def _polish(self, memory: Memory, view: View, estimate: Estimate, fit: Fit | None) -> Tensor:
        """The (N, 2) source positions of `estimate`, improved by the source's own pixels."""
        source_xy = self.viewer.to_source(estimate.xy)
        if not (memory.patches and fit) or view.luma is None:
            return source_xy
        spread = estimate.variance.sqrt().clamp(subpixel.MIN_SPREAD, 1) * self.viewer.scale.max()
        return subpixel.refine(
            memory.patches, fit, view.luma, source_xy, spread, estimate.score > 0
        )
