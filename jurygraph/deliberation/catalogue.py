"""Who can sit on a panel, and the ways in which they can think."""

from collections.abc import Mapping
from types import MappingProxyType

PERSONAS: Mapping[str, str] = MappingProxyType(
    {
        # The first five suit any question: they fill the seats that the foreman leaves open.
        "product manager": "what users gain, and how soon",
        "risk analyst": "what could go wrong, and whether it can be undone",
        "finance lead": "the whole cost, now and later",
        "operations lead": "who does the work from day to day",
        "research scientist": "whether the evidence supports the claim",
        # Engineering
        "software architect": "how the system copes with change and growth",
        "reliability engineer": "outages, and recovery from them",
        "security engineer": "abuse, leaks and who has access",
        "code maintainer": "how hard it is to understand and to mend",
        # Data
        "data engineer": "the integrity of data, and moving it safely",
        "statistician": "sample sizes, bias and noise",
        "privacy officer": "consent, retention and the law",
        # Product
        "interaction designer": "whether people can use it without help",
        "support lead": "what customers will complain about",
        # Strategy
        "market strategist": "rivals, timing and the chances given up",
        "legal counsel": "contracts, liability and lock-in",
        # Hiring
        "hiring manager": "proven skill for the work at hand",
        "team coach": "morale, growth and keeping good people",
        "fairness auditor": "whether everyone is held to the same standard",
        # Research
        "peer reviewer": "other explanations of the same result",
        "replication lead": "whether others could get the same result",
    }
)
"""Each persona's name, and what it cares about most unless the foreman says otherwise."""

LENSES: Mapping[str, str] = MappingProxyType(
    {
        "steelman": "Put each option in its best form before you compare them.",
        "pre-mortem": "Suppose that the choice has failed a year from now, and work out why.",
        "evidence-audit": "Check each claim against the evidence, and discount the rest.",
        "red-team": "Attack each option as an opponent would, and see which one survives.",
        "assumption-surfacing": "Find what must be true for each option to work.",
        "second-order": "Follow each option past its first effect, to what that causes in turn.",
    }
)
"""Each lens's name, and what a juror who has it is told to do."""
