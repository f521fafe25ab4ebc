"""What each shipped scenario gives on sim, in short. Work on speed must not change it.

After correcting a wrong result, record them again: PYTHONPATH=tests python tests/sim/digests.py
"""

import hashlib
import json
from pathlib import Path

from support import shipped_cases, synthetic_kernel_cases

from testbed import run

FILE = Path(__file__).with_suffix(".json")
CASES = shipped_cases("sim") + synthetic_kernel_cases()
_SECTIONS = ("totals", "groups", "flows", "ports", "switches", "hosts", "events")


def key_of(name, case):
    return f"{name} {case}" if case else name


def digest_of(results):
    """Of the figures, the findings and the series. A message's wording is free to change."""
    parts = (
        [results[section] for section in _SECTIONS],
        [[f["code"], f["severity"], f["where"]] for f in results["findings"]],
        (results.directory / "series.csv").read_text(),
    )
    texts = (json.dumps(part, sort_keys=True).encode() for part in parts)
    return " ".join(hashlib.sha256(text).hexdigest()[:12] for text in texts)


if __name__ == "__main__":
    digests = {key_of(n, case): digest_of(run(n, {"case": case}, "sim")) for n, case in CASES}
    FILE.write_text(json.dumps(digests, indent=1, sort_keys=True) + "\n")
