"""What a profile says is wrong, and what to change."""

from ctview.analysis.findings.finding import Finding
from ctview.model.profile import Profile


def findings(profile: Profile) -> list[Finding]:
    """The most costly first. A healthy or tiny profile has none."""
    found: list[Finding] = []
    if profile.timelines:
        from ctview.analysis.findings.faults import fault_findings

        found += fault_findings(profile)
    return sorted(found, key=lambda finding: -finding.stake)
