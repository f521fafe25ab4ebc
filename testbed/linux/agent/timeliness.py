"""How far the machine fell behind the times that the scenario called for."""

from dataclasses import dataclass, replace


@dataclass
class Timeliness:
    """All in wall-clock nanoseconds."""

    worst_lag_ns: int = 0  # of the agent, behind a packet or a pause
    missed_sightings: int = 0
    forwarding_ns: int = 0  # in total, from arrival to departure at an idle port
    forwarded: int = 0
    worst_idle_share: float = 0.0  # of a link's busy time, lost while packets were waiting
    frozen: bool = False  # Blocking every plug at the end takes a while, and harms nothing.

    def take(self) -> "Timeliness":
        """What it holds. It then starts again."""
        taken = replace(self)
        vars(self).update(vars(Timeliness()))
        return taken

    def lagged(self, late_ns: int) -> None:
        if late_ns > self.worst_lag_ns and not self.frozen:
            self.worst_lag_ns = late_ns
