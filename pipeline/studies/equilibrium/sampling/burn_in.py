"""When a group of chains has equilibrated, decided from its own data at fixed sweep counts.

The burn-in runs in windows that double. Relaxation shows in a window as a long τ, so the chains
are ready once a window is long compared with its τ. They start from ordered states, since a
random start can freeze into stripes. If they lose their order, half of them are then given
random states, and the test is repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pipeline.core.records import store_as
from pipeline.samplers.base import Sampler
from pipeline.statistics.binned import BinnedMoments
from pipeline.statistics.observables import ORDER
from pipeline.statistics.thermodynamics import estimate_taus, get_slowest_tau, get_slowest_value

FIRST_WINDOW = 32
_TAUS_PER_WINDOW = 10
#: Typical, over all windows.
TAUS_PER_BURN_IN = 30
#: ⟨m²⟩/⟨|m|⟩² is 1 in an ordered state, 1.08 at the square lattice's Tc, and π/2 far above it.
_DISORDERED_MOMENT_RATIO = 1.2


@dataclass
class BurnIn:
    window: int  #: the length of the current window; 0 once the burn-in is over
    is_automatic: Annotated[bool, store_as("automatic")]
    sweep_count: Annotated[int, store_as("made")] = 0  #: in completed windows
    #: False in the first window after a start, which contains the transient and is not tested.
    is_past_transient: Annotated[bool, store_as("on_trial")] = False
    is_randomized: Annotated[bool, store_as("restarted")] = False
    #: By the sampler's own criterion, at the end of the last window.
    is_equilibrated: Annotated[bool, store_as("settled")] = True

    def end_window(
        self, moments: Sequence[BinnedMoments], sampler: Sampler, max_sweeps: int
    ) -> float:
        """Choose the next window from the `moments` of each temperature.

        Return the longest τ of energy and order; 0 if the window is not tested.
        """
        is_tested = self.is_automatic and self.is_past_transient
        all_taus = [estimate_taus([sums]) for sums in moments] if is_tested else []
        self.sweep_count += self.window
        self.is_equilibrated = not self.is_automatic or sampler.is_equilibrated()
        is_futile = not (self.is_equilibrated or sampler.can_settle(self.sweep_count / max_sweeps))
        if not self.is_automatic or self.sweep_count >= max_sweeps or is_futile:
            self.window = 0
        elif not self.is_past_transient:
            self.is_past_transient = True
        elif not self.is_equilibrated or any(
            self.window < _TAUS_PER_WINDOW * get_slowest_tau(taus) for taus in all_taus
        ):
            self.window *= 2
        elif self.is_randomized or len(moments) > 1 or not _has_lost_order(moments[0]):
            self.window = 0
        else:
            sampler.randomize_chains(slice(sampler.chain_count // 2, None))
            self.is_randomized, self.is_past_transient = True, False
        self.window = min(self.window, max(max_sweeps - self.sweep_count, 0))
        return max(map(get_slowest_value, all_taus), default=0.0)


def _has_lost_order(window: BinnedMoments) -> bool:
    means = window.blocks.sum((0, 2)) / (window.sweeps * window.chain_count)
    variance = means[len(window.reference) + ORDER] - means[ORDER] ** 2
    return bool(
        variance > (_DISORDERED_MOMENT_RATIO - 1) * (window.reference[ORDER] + means[ORDER]) ** 2
    )
