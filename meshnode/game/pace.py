"""Speed advice for a loop that wants one new tick in each frame.

A frame with no new tick, or with two, shows that frames fall just where ticks change. Advice that stopped
there would leave them on that edge, where jitter skips ticks and inputs miss the tick that they were shown
in. So it goes on for half a tick more, reckoning that the loop follows it.
"""

MAX_LEAD_TICKS = 5
SPEED_PER_LEAD_TICK = 0.01


class Pace:
    def __init__(self) -> None:
        self._counted_lead_ticks = 0  # frames less ticks
        self._lead_ticks = 0.0  # the same, with the reckoned fraction

    @property
    def speed(self) -> float:
        return 1 - SPEED_PER_LEAD_TICK * self._lead_ticks

    def note_frame(self, new_ticks: int) -> None:
        counted = max(-MAX_LEAD_TICKS, min(self._counted_lead_ticks + 1 - new_ticks, MAX_LEAD_TICKS))
        self._counted_lead_ticks = counted
        if new_ticks == 1:
            reckoned = self._lead_ticks - (1 - self.speed)
            self._lead_ticks = max(counted - 0.5, min(reckoned, counted + 0.5))
        else:
            self._lead_ticks = counted - 0.5 if new_ticks < 1 else counted + 0.5
