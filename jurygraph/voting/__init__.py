"""Voting strategies. Use one of these objects where you need an option; otherwise its name."""

from jurygraph.voting.strategies import (
    AllMustPass,
    AtLeast,
    Consensus,
    Majority,
    Median,
    WeightedAverage,
)

__all__ = ["AllMustPass", "AtLeast", "Consensus", "Majority", "Median", "WeightedAverage"]
