"""One key of `make bench`: our rate and another's, measured in turn."""

from dataclasses import dataclass, field
from statistics import median


@dataclass
class Comparison:
    """Samples a second, in each round."""

    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    details: dict = field(default_factory=dict)

    @property
    def ratio(self):
        """Our median over theirs."""
        return round(median(self.ours) / median(self.theirs), 3)

    @property
    def spread(self):
        """The lowest and the highest ratio of a single round."""
        ratios = [round(ours / theirs, 3) for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        return min(ratios), max(ratios)


def compare(our_rate, their_rate, rounds=3):
    """Measure the two sides in turn, so that the computer's noise falls on both."""
    comparison = Comparison()
    for _ in range(rounds):
        comparison.ours.append(our_rate())
        comparison.theirs.append(their_rate())
        print(f"  ours {comparison.ours[-1]:,.1f}/s, theirs {comparison.theirs[-1]:,.1f}/s", flush=True)
    return comparison


def fastest(rate_of, settings):
    """The tuple of arguments for which `rate_of` is highest."""
    return max(settings, key=lambda setting: rate_of(*setting))
