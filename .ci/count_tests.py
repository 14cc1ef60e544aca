"""Print a CI run's closing line from its JUnit reports, which lie in REPORTS/STEP/.

Usage: count_tests.py REPORTS [FAILED_STEP...]

A step that failed without a failed test, by a crash or a linter's finding, counts as one failure.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def main(reports: Path, failed_steps: list[str]) -> None:
    passed = 0
    failed: Counter[str] = Counter()
    for report in reports.glob("*/*.xml"):
        for case in ElementTree.parse(report).iter("testcase"):
            marks = {child.tag for child in case}
            if marks & {"failure", "error"}:
                failed[report.parent.name] += 1
            elif "skipped" not in marks and case.get("status") != "notrun":
                passed += 1
    print(f"{passed} passed, {(failed | Counter(failed_steps)).total()} failed")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
