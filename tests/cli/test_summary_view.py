"""Reports start with the summary, and `--view summary` prints only that."""

import csv

import pytest

from tests.forked import ctview, ctview_json
from tests.support import sample

ACTION = "Replace std::basic_regex in parse.cpp with lighter code"


@pytest.mark.parametrize("options", [[], ["--view", "summary", "--view", "findings"]])
def test_each_finding_is_printed_once_before_the_tables(options):
    text = ctview("demo", *options).stdout
    assert text.splitlines()[2] == "Summary"
    assert text.count("[largest-cost]") == text.count("[constexpr]") == 1
    assert text.index(f"\n    {ACTION}\n") < text.index("\nHeaders\n")


def test_the_view_has_only_the_summarys_tables():
    lines = ctview("demo", "--view", "summary").stdout.splitlines()
    assert {"Files", "Headers"} <= set(lines) and not {"Passes", "Build"} & set(lines)


def test_markdown_has_the_action_in_a_block_to_copy():
    text = ctview("demo", "--markdown").stdout
    assert text.splitlines()[2] == "### Summary"
    assert f"```text\n{ACTION}\n```" in text


def test_json_has_it_only_on_request():
    assert "summary" not in ctview_json("demo", "--json")
    summary = ctview_json("demo", "--json", "--view", "summary")["summary"]
    first = summary["actions"][0]
    assert (first["action"], first["saving_is"], first["saving_of"]) == (
        ACTION,
        "upper-bound",
        "elapsed",
    )
    assert summary["tables"]["files"][0]["name"] == "parse.cpp"
    assert summary["parts"][0]["label"] == "opt and generate"


def test_csv_has_its_actions():
    lines = ctview("demo", "--csv", "--view", "summary").stdout.splitlines()
    assert next(csv.DictReader(lines))["action"] == ACTION


def test_a_single_report_has_a_summary_only_on_request():
    assert "Summary" not in ctview("report", sample("clang")).stdout
    assert "[leading-phase]" in ctview("report", sample("clang"), "--view", "summary").stdout
