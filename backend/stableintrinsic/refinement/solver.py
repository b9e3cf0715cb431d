"""Finds the light, each photo's exposure and the materials that reproduce the observations.

Colour is linear in albedo, so each point's albedo is solved for outright. Roughness and metal change by
material, not by point: few points of a material ever show a highlight, and those speak for the rest.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ..colour import from_log
from ..geometry.cameras import sphere_directions
from ..lighting.shader import Material, reflect
from ..lighting.sky import SKY_ROWS, Sky, sky_patches
from ..models.interface import decide_metal
from .evenness import Evenness
from .lobes import Lobes
from .materials import MATERIALS, find_materials
from .mismatch import CLIPPED, photo_shares, psnr_in, squared_error, srgb_slope
from .observations import DIRECTIONS, Observations
from .tone import Tone

POINTS_A_STEP, STEPS_A_DRAW, JUDGED_POINTS = 600, 10, 4000
SUMMED_FROM, SUMMED_SPAN = 0.2, 0.12
"""The roughness over which `Lobes` take over from the blurred sky, which is the better for a mirror."""
USUAL_ERROR, LEAST_DOUBT, LEAST_GLOSS_DOUBT = 2e-3, 0.15, 0.005
"""Doubt is the photos' error over the usual. A faint reflection can still tell the roughness."""
BUMPY = 0.08
"""The doubt past which added roughness is more likely bumps that the mesh lacks."""
BAD_MATCH = 0.04
"""The sRGB error at which a material's albedo is half the estimator's. It would else show the misfit."""
DARKEST_METAL = 0.15
TOLERANCE = 0.02
"""The sRGB error past which a pixel counts less and less."""


@dataclass(frozen=True)
class Prior:
    """The weights of the squared differences from the estimator's maps, beside 1 for the photos.

    They shrink as the photos are matched more closely than USUAL_ERROR.
    """

    albedo: float = 0.05  # at each point, after `whole`, `each`, `veil` and `even`
    final_albedo: float = 0.1  # in its place for the result; more for a material that is matched badly
    whole: float = 1e-6  # the whole albedo's brightness and tint
    brighter: float = 2e-4  # of the whole, since a dimmer light would hide badly matched reflections
    each: float = 1e-3  # each material's
    veil: float = 1e-4  # the reflection that the estimator left in each material, or took too much of
    even: float = 1e-3  # of `Evenness`
    roughness: float = 0.002
    patchy: float = 0.006  # of the variance of its change
    matte: float = 6e-4  # favours the rougher, as gloss under a blurred sky can mimic any roughness
    metallic: float = 1e-4
    mottle: float = 5e-6  # of the sky's pattern, the finer the more
    sky_tint: float = 1e-6  # of the pattern of its colour
    tone: float = 7e-6  # of the camera's curve
    metal_tone: float = 5e-5  # more of that, since a false curve can hide how badly metal is matched
    alike: float = 0.001  # of the differences in roughness and metal between materials that look alike


@dataclass(frozen=True)
class Draw:
    """Some points, with their lobes for the surface that they had then."""

    rows: Tensor
    seen: Observations
    surface: Tensor  # [P,2]
    lobes: Lobes


class Solver(nn.Module):
    def __init__(self, seen: Observations, photos: int, prior: Prior) -> None:
        super().__init__()
        self.seen, self.prior, self.directions = seen, prior, sphere_directions(DIRECTIONS)
        self.patches = sky_patches(self.directions)
        self.membership, self.kinship = find_materials(seen)
        self.albedo = from_log(seen.estimate[:, None, :3]).clamp(0, 1)
        self.evenness = Evenness(self.albedo[:, 0], seen.transfer)
        self.estimated = torch.cat([seen.estimate[:, 3:4], decide_metal(seen.estimate[:, 4:])], 1)
        self.level = float(
            (seen.colour * seen.weight).sum() / ((self.albedo + 0.04) * seen.weight).sum() + 1e-6
        )
        self.tone = Tone(min(float((seen.colour * seen.weight).mean() / seen.weight.mean()) + 1e-3, 0.5))
        sizes = (SKY_ROWS // step for step in (1, 2, 4, 8))
        self.sky_levels = nn.ParameterList(torch.zeros(1, 1, rows, 2 * rows) for rows in sizes)
        self.sky_tints = nn.ParameterList(torch.zeros(1, 3, rows, 2 * rows) for rows in (SKY_ROWS // 4, 1))
        self.tint = nn.Parameter(torch.zeros(3))
        self.exposure = nn.Parameter(torch.zeros(photos, 4))
        self.change = nn.Parameter(torch.zeros(MATERIALS + 1, 2))  # first of the whole, then of each material
        self.repaint = nn.Parameter(torch.zeros(MATERIALS + 1, 4))
        self.veil = nn.Parameter(torch.zeros(MATERIALS + 1, 1))
        self.misfit = torch.zeros(MATERIALS, 2)  # running sums of each one's error, and of its weight
        self.chance, self.free, self.decided = torch.Generator().manual_seed(0), False, False

    @property
    def radiance(self) -> Tensor:
        """The sky [SKY_ROWS,2*SKY_ROWS,3]."""

        def summed(layers: nn.ParameterList) -> Tensor:
            return sum(interpolate(layer, (SKY_ROWS, 2 * SKY_ROWS), mode="bilinear") for layer in layers)  # type: ignore[return-value]

        log = (summed(self.sky_levels) + 0.15 * summed(self.sky_tints))[0].permute(1, 2, 0) + 0.15 * self.tint
        log = log - _log_gain(self.repaint[:1]) * self.free  # so that the two can trade at no cost
        return log.clamp(max=12).exp() * self.level

    def fit(self, steps: int, used: Tensor, rate: float, widening: float = 1) -> None:
        """On the photos that are `used` [V]. Materials stay the estimator's until it is `free`.

        The tolerance starts out `widening` times as large. Missed metal would else pass for outliers.
        """
        optimiser = torch.optim.Adam(self.parameters(), rate, (0.8, 0.97))
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2.1 - 2 * step / steps)
            if step % STEPS_A_DRAW == 0:
                draw = self._draw(torch.randint(len(self.albedo), (POINTS_A_STEP,), generator=self.chance))
            optimiser.zero_grad()
            self._loss(draw, used, TOLERANCE * widening ** max(0, 1 - 1.5 * step / steps)).backward()
            optimiser.step()

    def render(self, rows: Tensor, used: Tensor) -> tuple[Tensor, Material]:
        """Some points' colours [n,L,3] in all their photos, with the albedo that suits the `used` ones."""
        hold = self.prior.final_albedo + (self.membership @ self._badness()).square()
        draws = map(self._draw, rows.split(POINTS_A_STEP))
        with torch.no_grad():
            found = [self._render(draw, used, hold[draw.rows, None, None]) for draw in draws]
        colour, *maps = map(torch.cat, zip(*((c, *vars(m).values()) for c, m in found), strict=True))
        return colour, Material(*maps)

    def held_back_psnr(self, held: Tensor) -> float:
        """In the `held` [V] photos, with the albedo that suits the others."""
        rows = torch.arange(0, len(self.albedo), 1 + len(self.albedo) // JUDGED_POINTS)
        return psnr_in(self.seen[rows], self.render(rows, ~held)[0], held)

    def _badness(self) -> Tensor:
        """Each material's error, over BAD_MATCH."""
        errors, counts = self.misfit.T
        return errors / (counts + 1e-3) / BAD_MATCH

    @torch.no_grad()
    def _draw(self, rows: Tensor) -> Draw:
        seen, surface = self.seen[rows], self._surface(rows)
        return Draw(rows, seen, surface, Lobes(seen, surface, self.directions))

    def _reflect(self, draw: Draw, surface: Tensor) -> list[Tensor]:
        """The shader says how the colour changes with the surface, and the lobes mend its error."""
        seen, sky = draw.seen, Sky.from_radiance(self.radiance)
        lights = sky.lights(self.patches)
        irradiance = (seen.transfer @ lights)[:, None] + seen.bounce
        roughness, metallic = torch.stack([surface, draw.surface])[:, :, None].split(1, 3)
        to_eye = seen.to_eye.expand(2, -1, -1, -1)
        blurred = reflect(roughness, metallic, seen.normal, to_eye, irradiance, seen.mirrored, sky)
        share = ((draw.surface[:, None, :1] - SUMMED_FROM) / SUMMED_SPAN).clamp(0, 1)
        summed = draw.lobes.reflect(irradiance, lights)
        return [now + (exact - then) * share for (now, then), exact in zip(blurred, summed, strict=True)]

    def _render(self, draw: Draw, used: Tensor, hold: Tensor | float) -> tuple[Tensor, Material]:
        rows, seen, surface = draw.rows, draw.seen, self._surface(draw.rows)
        white, black = self._reflect(draw, surface)
        exposure = self.exposure - self.exposure[used].mean(0)
        gain = (exposure[:, :1] * 0.2 + exposure[:, 1:] * 0.03).exp()[seen.photo]
        slope, offset, albedo = white * gain, black * gain, self._unveiled(rows)
        if self.free:
            paint = self._repainted(rows)
            albedo = self.tone.undone(albedo * self.level) / self.level
            albedo = self._best_albedo(seen, slope * paint, offset, albedo, used, hold) * paint
        colour = albedo * slope + offset
        return self.tone(colour) if self.free else colour, Material(albedo, *surface[:, None].split(1, 2))

    def _unveiled(self, rows: Tensor) -> Tensor:
        return (self.albedo[rows] - 0.01 * self._by_material(self.veil, rows)[:, None]).clamp(min=0)

    def _repainted(self, rows: Tensor) -> Tensor:
        """The gains [P,1,3] by which the estimator missed the whole, each material, and the light."""
        log = _log_gain(self._by_material(self.repaint, rows)) + self.evenness.log_gain(rows) * self.free
        return log.exp()[:, None]

    def _by_material(self, changes: Tensor, rows: Tensor) -> Tensor:
        return (changes[:1] + self.membership[rows] @ changes[1:]) * self.free

    def _surface(self, rows: Tensor) -> Tensor:
        roughness, metallic = (self.estimated[rows] + self._by_material(self.change, rows) * 0.2).split(1, 1)
        if self.decided:
            metallic = ((metallic.detach() - 0.5) * 5 + 0.5).clamp(0, 1)
        inside = torch.cat([roughness.clamp(0.05, 1), metallic.clamp(0, 1)], 1)
        loose = torch.cat([roughness, metallic], 1)
        return loose + (inside - loose).detach()  # so that a value at its bound can come back

    def _best_albedo(
        self,
        seen: Observations,
        slope: Tensor,
        offset: Tensor,
        prior: Tensor,
        used: Tensor,
        firmness: Tensor | float,
    ) -> Tensor:
        weight = photo_shares(seen, used) * (1 - 0.9 * (seen.colour > CLIPPED))
        hold, light = firmness * srgb_slope(prior.detach()) ** 2 + 1e-4, self.tone.undone(seen.colour)

        def solved(trust: Tensor) -> Tensor:
            pull = (trust * slope * (light - offset)).sum(1, keepdim=True) + hold * prior
            return (pull / ((trust * slope**2).sum(1, keepdim=True) + hold)).clamp(min=0)

        with torch.no_grad():
            colour = solved(weight * srgb_slope(light) ** 2) * slope + offset
            error = squared_error(self.tone(colour), seen.colour)
            trust = weight * srgb_slope((colour + light) / 2) ** 2 / (1 + error / TOLERANCE**2).sqrt()
        return solved(trust)

    def _loss(self, draw: Draw, used: Tensor, tolerance: float) -> Tensor:
        rows, seen = draw.rows, draw.seen
        colour, material = self._render(draw, used, self.prior.albedo)
        error = squared_error(colour, seen.colour)
        shares = photo_shares(seen, used)
        usual, wide = ((t**2 * (error / t**2).log1p() * shares).sum(1).mean() for t in (TOLERANCE, tolerance))
        photos = wide * (usual / (wide + 1e-12)).detach()  # so that the priors count the same throughout
        squares, weight = (error.detach() * shares).sum(1), shares.sum(1)
        self.misfit.lerp_(self.membership[rows].T @ torch.cat([(squares * weight).sqrt(), weight], 1), 0.03)
        mottle = (
            sum(layer.square().mean() * layer.shape[2] / 8 for layer in self.sky_levels) * self.prior.mottle
        )
        mottle = mottle + sum(layer.square().mean() for layer in self.sky_tints) * self.prior.sky_tint

        # Black paint reflects as a metal of 4% would, and no metal is that dark.
        dark = (1 - material.albedo.amax(2, keepdim=True) / DARKEST_METAL).clamp(min=0)
        surface = torch.cat([material.roughness, material.metallic], 2)[:, 0]
        change, doubt = surface - self.estimated[rows], photos.detach() / USUAL_ERROR
        rest = mottle + (dark * material.metallic).mean() * 0.003 + self._paint_prior(rows, material.albedo)
        return (
            photos
            + doubt.clamp(LEAST_DOUBT, 3) * (rest + self._material_prior(rows, surface, change))
            + doubt.clamp(LEAST_GLOSS_DOUBT, 3) * self._gloss_prior(change[:, 0], doubt)
        )

    def _paint_prior(self, rows: Tensor, albedo: Tensor) -> Tensor:
        prior, shares = self.prior, self.membership[rows]
        shown = self.tone(albedo / self._repainted(rows) * self.level) / self.level if self.free else albedo
        gap = (shown - self._unveiled(rows)) * srgb_slope(self.albedo[rows])
        return (
            gap.square().mean() * prior.albedo
            + self.repaint[0].square().mean() * prior.whole
            + (shares @ self.repaint[1:].square()).mean() * prior.each
            + self.evenness.loss(rows) * prior.even
            + (self.veil[0, 0].square() * 0.3 + (shares @ self.veil[1:].square()).mean()) * prior.veil
        )

    def _material_prior(self, rows: Tensor, surface: Tensor, change: Tensor) -> Tensor:
        shares = self.membership[rows]
        each = shares.T @ surface / (shares.sum(0)[:, None] + 1e-3)
        maybe_metal = surface[:, 1].detach().maximum(shares @ (self._badness() - 1).clamp(0, 1)).mean()
        return (
            ((each - each[:, None]).square().sum(2) * self.kinship).sum() * self.prior.alike
            + change[:, 1].square().mean() * self.prior.metallic
            + change[:, 0].var() * self.prior.patchy
            + self.tone.loss() * (self.prior.tone + self.prior.metal_tone * maybe_metal)
        )

    def _gloss_prior(self, change: Tensor, doubt: Tensor) -> Tensor:
        rougher = change.clamp(min=0).square().mean() * (doubt / BUMPY).square()
        return (
            (change.square().mean() + rougher) * self.prior.roughness
            - change.mean() * self.prior.matte
            + self.repaint[0, 0].clamp(min=0).square() * self.prior.brighter
        )


def _log_gain(repaint: Tensor) -> Tensor:
    return repaint[:, :1] * 0.3 + repaint[:, 1:] * 0.12
