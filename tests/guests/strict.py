"""A pytest plugin for the guests, in which every selected test must run and pass at once."""

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "flaky: has no effect, since a guest tries each test once")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"A guest may skip no test: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report
