"""Turns findings into the verdict on RoCE, and into the exit status."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from testbed.checks.allow import Allowance, is_allowed
from testbed.checks.devices import DeviceSettings
from testbed.checks.hooks import check_hooks
from testbed.core.finding import Finding, by_severity, with_caveat

PASSED, FAILED, NOT_SETTLED = 0, 1, 4

# These lose no RoCE packet. Any other warning, a new one included, leaves the verdict open.
_HARMLESS = {
    *(code for extension in check_hooks() for code in extension.harmless),
    "cnp_can_be_paused",
    "cnp_can_starve",
    "cnp_disabled",
    "ecn_after_pfc",
    "ect_missing",
}
_ABOUT_THE_TEXT = {"not_understood", "not_modelled", "config_note"}


@dataclass(frozen=True)
class Review:
    """How the input differs from an earlier one."""

    was_lossless: bool | None
    changes: list[dict[str, Any]]
    new: dict[int, list[str]]  # by a finding's position, the places at which it is new
    resolved: list[Finding]


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    ports: list[dict[str, Any]] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    pipelines: list[dict[str, Any]] = field(default_factory=list)
    verdicts: list[bool | None] = field(default_factory=list)  # of each input that has RoCE
    unsettled_by: list[Finding] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    exit_status: int = PASSED
    devices: list[DeviceSettings] = field(default_factory=list)
    classes: list[dict[str, Any]] = field(default_factory=list)  # what is lossless, by like ports
    cabling: dict[str, Any] | None = None
    review: Review | None = None

    def add(self, other: "Checked") -> None:
        self.findings = by_severity([*self.findings, *other.findings])
        self.ports += other.ports
        self.files += other.files
        self.pipelines += other.pipelines
        self.devices += other.devices
        self.classes += other.classes
        self.cabling = self.cabling or other.cabling
        self.verdicts += other.verdicts
        self.unsettled_by += other.unsettled_by
        self.assumptions += other.assumptions
        statuses = (self.exit_status, other.exit_status)
        self.exit_status = FAILED if FAILED in statuses else max(statuses)

    @property
    def lossless(self) -> bool | None:
        """Returns None where the input does not settle it, or has no RoCE."""
        if False in self.verdicts:
            return False
        return True if self.verdicts and all(self.verdicts) else None

    @property
    def failed(self) -> bool:
        return self.exit_status == FAILED

    def as_json(self) -> dict[str, Any]:
        findings = [finding.as_json() for finding in self.findings]
        faults = (f for f in self.findings if _may_lose(f) and self.lossless is False)
        errors = [f for f in faults if f.severity == "error" or f.code == "roce_on_lossy_queue"]
        return {
            "lossless": self.lossless,
            "at_fault": list(dict.fromkeys(place for f in errors for place in f.where)),
            "has_roce": bool(self.verdicts),
            "unsettled_by": [f.as_json() for f in self.unsettled_by if self.lossless is None],
            "assumptions": self.assumptions,
            "exit_status": self.exit_status,
            "findings": findings,
            "ports": self.ports,
            "classes": self.classes,
            "devices": [device.as_json() for device in self.devices],
            "cabling": self.cabling,
            "files": self.files,
            "switchml": self.pipelines,
        } | (_with_review(findings, self.review) if self.review else {})


def _with_review(findings: list[dict[str, object]], review: Review) -> dict[str, Any]:
    return {
        "findings": [
            finding | {"new": index in review.new, "new_at": review.new.get(index, [])}
            for index, finding in enumerate(findings)
        ],
        "was_lossless": review.was_lossless,
        "changes": review.changes,
        "resolved": [finding.as_json() for finding in review.resolved],
    }


def judge(
    found: Iterable[Finding],
    allowances: Sequence[Allowance],
    *,
    has_roce: bool = True,
    lossy_by_design: bool = False,
    is_sure: Callable[[Finding], bool] = lambda error: False,
) -> Checked:
    """Judges one input. An allowed finding counts for the verdict, but not for the exit status.

    `is_sure` tells that an error stands whatever the lines that were not read may say.
    """
    findings = [replace(f, allowed=is_allowed(f, allowances)) for f in found]
    if any(_is_unread(f) and not f.allowed for f in findings):
        findings = [finding if is_sure(finding) else _softened(finding) for finding in findings]
    findings = by_severity(findings)
    counted = [finding for finding in findings if not finding.allowed]
    lossless = _lossless(findings, lossy_by_design, is_sure)
    answer = _lossless(counted, lossy_by_design, is_sure) if has_roce else True
    errors = {finding.code for finding in counted if finding.severity == "error"}
    if answer is False or errors - {"not_understood"}:
        status = FAILED
    else:
        status = NOT_SETTLED if answer is None or errors else PASSED
    if not has_roce:
        return Checked(findings, exit_status=status)
    doubts = list(filter(_is_unread, findings)) or list(filter(_may_lose, findings))
    unsettled_by = doubts if lossless is None else []
    return Checked(findings, verdicts=[lossless], unsettled_by=unsettled_by, exit_status=status)


def status_for(new: list[Finding], lossless: bool | None) -> int:
    """Returns the exit status that some of an input's findings account for."""
    counted = [finding for finding in new if not finding.allowed]
    errors = {finding.code for finding in counted if finding.severity == "error"}
    risks = {finding.code for finding in counted if _may_lose(finding)}
    if errors - {"not_understood"} or (lossless is False and "roce_on_lossy_queue" in risks):
        return FAILED
    return NOT_SETTLED if risks or errors else PASSED


def _lossless(
    findings: list[Finding], lossy_by_design: bool, is_sure: Callable[[Finding], bool]
) -> bool | None:
    risks = list(filter(_may_lose, findings))
    if any(map(_is_unread, findings)):
        return False if any(f.severity == "error" and is_sure(f) for f in risks) else None
    if any(
        f.severity == "error" or (lossy_by_design and f.code == "roce_on_lossy_queue")
        for f in risks
    ):
        return False
    return None if risks else True


def _is_unread(finding: Finding) -> bool:
    return finding.code in _ABOUT_THE_TEXT and finding.severity != "note"


def _may_lose(finding: Finding) -> bool:
    return finding.severity != "note" and finding.code not in _HARMLESS and not finding.harmless


def _softened(finding: Finding) -> Finding:
    """Makes a warning of an error, since the line that was skipped may be what puts it right."""
    if finding.severity != "error" or _is_unread(finding) or not _may_lose(finding):
        return finding
    message = with_caveat(
        finding.message, "A line that was not taken into account may change this."
    )
    return replace(finding, severity="warning", message=message, fix=())
