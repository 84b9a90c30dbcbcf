"""Reading what a build or a test runner printed, as its exit code alone can hide a lot.

Most runners succeed when they run no test, and can be told to succeed when one fails.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

# A line that is only totals: "1 failed, 2 passed in 0.1s", "Tests  1 skipped (1)", "0 passing".
_COUNT = r"\d+ [a-z]+(?: [a-z]+)?"
_TOTALS = rf"(?:Tests +)?(?={_COUNT}(?:(?:,| \|) {_COUNT})*(?: in \d.*| \(.*\))?[ =.]*$).*?\b"
_SCRIPT = r"(?:/[^/\n]++/.*|(?=\S*(?:test|spec))\S+)\.[cm]?[jt]s"

# What a line can begin with. A group holds a number of tests, or else words that stand for one.
_SIGNS = {
    "totals": (  # pytest, Jest, Vitest, Mocha and their like
        _TOTALS + r"(?P<passed>\d+) (?:tests? )?pass(?:ed|ing)\b",
        _TOTALS + r"(?P<failed>\d+) (?:(?:tests? )?fail(?:ed|ing)\b|errors?\b.* in \d)",
        _TOTALS + r"\d+ (?:tests? )?(?:skipped|pending|todo|deselected|xfailed)\b",
        r"Test (?:Suites:|Files) +(?P<failed>\d+) failed",
    ),
    "unittest": (
        r"Ran (?P<ran>\d+) tests?\b",
        r"OK \(skipped=(?P<skipped>\d+)",
        r"OK \(.*expected failures=(?P<skipped>\d+)",
        r"(?P<failed>FAILED) \((?:failures|errors)=",
    ),
    "node": (
        r"[#\u2139] pass +(?P<ran>\d+)$",
        # Among those it counts each file that defines no test, under the file's path.
        rf"(?P<skipped>ok) \d+ - {_SCRIPT}$",
        rf"(?P<skipped>\u2714) {_SCRIPT} \(\d+\.\d+ms\)$",
        r"[#\u2139] (?:fail|cancelled) +(?P<failed>\d+)$",
    ),
    "specs": (  # Jasmine and RSpec
        r"(?P<ran>\d+) (?:spec|example)s?, (?P<failed>\d+) failures?"
        r"(?:, (?P<skipped>\d+) pending)?",
    ),
    "go": (
        r"--- (?:(?P<passed>PASS)|(?P<skipped>SKIP)|(?P<failed>FAIL)): ",
        r"(?P<failed>FAIL)\t",
        # This stands for a package, and is all that is printed of one unless the run is verbose.
        r"(?P<ran>ok) +\t(?!.*\[no tests to run\])",
        r".*\[no test(?: files|s to run)\]|\t\S+\t+coverage: ",
    ),
    "cargo": (r"(?:test result: )?\w+\. (?P<passed>\d+) passed;(?: (?P<failed>\d+) failed)?",),
    "maven": (
        # Only a module's totals: a class's own line also counts a try that a rerun made good.
        r".*Tests run: (?P<ran>\d+), Failures: (?P<failed>\d+), Errors: (?P<erred>\d+), "
        r"Skipped: (?P<skipped>\d+)(?!\d|, Time elapsed)",
        r"(?P<failed>There are test failures|There was a timeout)",
        r"Tests are skipped\.|No tests to run\.",
    ),
    "gradle": (
        r"(?P<passed>> Task) \S*:test(?:\w*UnitTest)?$",
        r"> Task \S*:test (?:NO-SOURCE|SKIPPED)",
        r"\d+ tests? completed, (?P<failed>\d+) failed|(?P<erred>There were failing tests)",
    ),
    "report": (
        r'<testsuite .*?tests="(?P<ran>\d+)" skipped="(?P<skipped>\d+)" '
        r'failures="(?P<failed>\d+)" errors="(?P<erred>\d+)"',
    ),
    "nothing": (
        r".*(?i:\b0 pass(?:ed|ing)\b|no test specified)",
        r".*(?i:\bno test(?:s| files) (?:were )?(?:found|ran))",
        r".*(?:Nothing to be done for .test.\.|[`']test' is up to date)",
    ),
    "build": (
        r"(?P<failed>BUILD FAIL(?:URE$|ED in )|COMPILATION ERROR :|error: could not compile)",
    ),
}
# Before it may come a label, such as "Tests:", "[INFO]" or a monorepo's "app:test:", and a rule.
# A newline is found far faster than `^` is.
_LABEL = r"\n(?:\S{1,80}: |\[\S{1,80}\] )?[ =]*+(?:Tests: +)?"
_PATTERNS = {
    runner: [re.compile(f"{_LABEL}(?:{sign})", re.MULTILINE) for sign in signs]
    for runner, signs in _SIGNS.items()
}
_PYTEST_ENDS = re.compile(r" in \d[\d.]*s (?:\(.*\) )?=+$")
# npm and make can run anything. For the others, another runner's words are a test's own output.
_RUNNERS = {
    "pytest": ["totals"],
    "cargo": ["cargo", "totals"],
    "maven": ["maven", "build"],
    "gradle": ["gradle"],
}


class Summary:
    """What the runners in some output say of it, gathered as the output goes by."""

    def __init__(self, tool: str, *, testing: bool) -> None:
        self._tool = tool
        self._testing = testing
        self._runners = list(_RUNNERS.get(tool, _SIGNS)) if testing else ["build"]
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def read(self, lines: str) -> None:
        """Take in some more whole lines."""
        if self._tool != "pytest":
            self._count(lines, self._runners)
            return
        for line in lines.split("\n"):  # its totals come last, after any that its tests printed
            if _PYTEST_ENDS.search(line):
                self._counts.clear()
            self._count(line, self._runners)

    def read_reports(self, reports: Iterable[str]) -> None:
        """Take in JUnit reports, which know better than a line that says that a task ran."""
        for report in reports:
            self._count(report, ["report"])
        if "report" in self._counts:
            del self._counts["gradle"]["passed"]

    def _count(self, text: str, runners: Iterable[str]) -> None:
        for runner in runners:
            for pattern in _PATTERNS[runner]:
                for match in pattern.finditer(f"\n{text}"):
                    counts = self._counts[runner]
                    for name, said in match.groupdict("0").items():
                        counts[name] += int(said[:18]) if said.isdecimal() else 1

    def fault(self) -> str | None:
        """Why a run that exited with 0 is no pass, if it is none."""
        counts = list(self._counts.values())
        if any(each["failed"] or each["erred"] for each in counts):
            return "its output reports a failure"
        if not self._testing:
            return None
        passed = any(each["passed"] or each["ran"] > each["skipped"] for each in counts)
        # Of a script whose words we don't know, the exit code is all that there is.
        unknown = not counts and self._tool not in _RUNNERS
        return None if passed or unknown else "no test ran"
