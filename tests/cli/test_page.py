"""What the web page holds. `test_page_in_chromium.py` uses it."""

import os
import re
from html import unescape

import pytest

from ctview.analysis.summary import summary_of
from ctview.model.builder import ProfileBuilder
from ctview.model.remark import Remark
from ctview.model.saving import save
from ctview.output.html.axes import time_axis, value_marks
from ctview.output.html.markup import without_terminal_hints
from ctview.output.html.page import tabs_of
from ctview.output.report import Heading, Note, Paragraph, Table
from tests.builds import recording
from tests.forked import ctview, ctview_json
from tests.support import ROOT, sample

SAMPLES = ROOT / "samples"


def exported(*arguments, **settings):
    done = ctview("export", *arguments, "--to", "html", **settings)
    assert done.returncode == 0, done.stderr
    return done


def tabs(page):
    """Returns the HTML of each tab by its name."""
    return dict(re.findall(r"<section.*?<h2>(.*?)</h2>(.*?)</section>", page, re.DOTALL))


def text(html):
    return unescape(re.sub("<[^>]*>", " ", html))


def saved(profile, folder):
    save(profile, folder / "saved.ctv")
    return folder / "saved.ctv"


def with_hot_line(folder, files, line=1):
    builder = ProfileBuilder("test")
    unit = builder.add_unit("a.out", {"cpu": len(files)})
    for file in files:
        entry = builder.entry("lines", f"{file.name}:{line}", file=str(file), line=line)
        builder.add_stack([entry], unit, {"cpu": 1})
    return saved(builder.build(), folder)


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        ("clang/report.txt", {"Passes"}),
        ("gcc/report.txt", {"Passes", "Phases"}),
        ("gprof/report.txt", {"Functions", "Source"}),
        ("mono/report.txt", {"Functions", "Source"}),
        ("pidstat/report.txt", {"Processes"}),
        ("vectorize/remarks.txt", {"Remarks", "Source"}),
        ("clang-build", {"Flame graph", "Jobs", "Headers", "Include chains", "Source"}),
    ],
)
def test_every_kind_of_profile_gives_a_page(path, wanted):
    page = exported(SAMPLES / path, env={**os.environ, "LC_ALL": "C"}).stdout
    assert page.isascii()
    assert tabs(page).keys() >= {"Summary", *wanted}
    assert "Source" not in wanted or "<code>" in tabs(page)["Source"]


def test_a_build_has_its_findings_and_chains():
    path = SAMPLES / "gcc/logstat.ctv"
    report, page = ctview_json("report", path, "--json"), exported(path).stdout
    shown = {name: text(html) for name, html in tabs(page).items()}
    assert report["findings"]
    assert all(finding["title"] in shown["Summary"] for finding in report["findings"])
    assert all(warning in text(page) for warning in report["warnings"])
    assert "est. cpu saved" in shown["Includes"]
    assert re.search(r"logstat\.h:\d+ › map", shown["Include chains"])
    cut = text(tabs(exported(path, "--top", 20).stdout)["Instantiations"])
    assert f"{len(report['views']['instantiations']) - 20} more rows" in cut


def test_a_partial_figure_keeps_its_mark(tmp_path):
    profile = recording({"a.c": (0, 9), "ld app": (9, 10)})
    profile.units[1].facts["partial"] = " ".join(profile.units[1].total)
    files = text(tabs(exported(saved(profile, tmp_path)).stdout)["Files"])
    assert re.search(r"≥ 1.00 s[^\n]*ld app", files) and "≥ 9" not in files


def test_a_cut_list_of_jobs_keeps_the_critical_path(tmp_path):
    jobs = {"a.c": (0, 9), "b.c": (0, 8), "c.c": (0, 7), "ld app": (9, 10)}
    path = saved(recording(jobs, {"ld app": ["a.c", "b.c", "c.c"]}), tmp_path)
    html = tabs(exported(path, "--top", 2).stdout)["Jobs"]
    bars = re.findall(r'name">([^<]*)</td>.*?class="(job|critical)" x="(.*?)%" width="(.*?)%', html)
    assert bars == [
        ("a.c", "critical", "0.00", "90.00"),
        ("b.c", "job", "0.00", "80.00"),
        ("ld app", "critical", "90.00", "10.00"),
    ]
    assert "Not on this page: 1 more row" in html


def test_only_lines_near_a_hot_one_are_shown_and_their_file_is_named(tmp_path):
    source = tmp_path / "a.c"
    source.write_text("".join(f"int line_{n};\n" for n in range(1, 21)))
    path = with_hot_line(tmp_path, [source], line=10)
    done = exported(path, cwd=tmp_path)
    assert re.findall(r"line_(\d+)", done.stdout) == ["8", "9", "10", "11", "12"]
    assert f"5 lines of {source}" in done.stderr
    assert f"5 lines of {source}" in tabs(done.stdout)["Summary"]
    without = exported(path, "--no-source")
    assert ("line_" in without.stdout, without.stderr) == (False, "")


def test_a_profile_cannot_put_other_files_in_the_page(tmp_path):
    (key := tmp_path / "id_key").write_text("very secret\n")
    (settings := tmp_path / "settings.json").write_text("very secret\n")
    (link := tmp_path / "link.c").symlink_to(key)
    os.mkfifo(pipe := tmp_path / "pipe.c")
    page = exported(with_hot_line(tmp_path, [key, settings, link, pipe]), cwd=tmp_path).stdout
    assert "very secret" not in page
    assert "2 non-source files" in page


def test_a_line_beyond_the_end_of_its_file_is_no_error(tmp_path):
    (source := tmp_path / "a.c").write_text("int only_line;\n")
    path = with_hot_line(tmp_path, [source], line=99)
    assert "only_line" not in exported(path, cwd=tmp_path).stdout


def test_only_files_under_the_current_folder_or_source_are_quoted(tmp_path):
    (here := tmp_path / "here").mkdir()
    (private := tmp_path / "here-too").mkdir()
    (private / "key.c").write_text("int very_secret;\n")
    (here / "link.c").symlink_to(private / "key.c")
    path = with_hot_line(private, [private / "key.c", here / "link.c", here / "../here-too/key.c"])
    done = exported(path, cwd=here)
    assert "very_secret" not in done.stdout
    assert "1 source file outside the current folder" in done.stderr
    assert "very_secret" in exported(path, "--source", private, cwd=here).stdout


def test_hidden_remarks_are_counted_and_can_be_asked_for():
    path = SAMPLES / "vectorize/remarks.txt"
    usual, full = (tabs(exported(path, *flags).stdout)["Remarks"] for flags in ([], ["--hidden"]))
    (hidden,) = re.findall(r"(\d+) hidden remarks", usual)
    assert full.count("<tr>") == usual.count("<tr>") + int(hidden)


def test_words_about_a_table_come_before_it():
    table, note, verdict = Table(["name"], [["a"]]), Note("9 more"), Paragraph("It is slower.")
    assert tabs_of([verdict, Heading("Files"), table, note]) == {
        "Summary": [verdict],
        "Files": [note, table],
    }


def test_a_diff_prints_a_page_and_still_fails(tmp_path):
    save(recording({"a.c": (0, 10)}), old := tmp_path / "old.ctv")
    save(recording({"a.c": (0, 20)}), new := tmp_path / "new.ctv")
    done = ctview("diff", old, new, "--html", "--fail-above", "10%")
    assert done.returncode == 1
    assert "+10.00 s" in tabs(done.stdout)["Files"]


@pytest.mark.parametrize(
    "arguments",
    [("export", "--to", "folded", "--top", "3"), ("diff", sample("gcc"), "--html", "--json")],
)
def test_options_that_do_not_go_together_are_refused(arguments):
    done = ctview(*arguments, sample("gcc"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "html" in done.stderr


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("gcc/logstat.ctv", "Build time of logstat"),
        ("gcc/report.txt", "Compile time of parse.cpp, tally.cpp and 3 more"),
        ("gprof/report.txt", "CPU time in report.txt"),
        ("pidstat/report.txt", "Page faults and memory of phases"),
        ("vectorize/remarks.txt", "Optimizer remarks of smooth.c"),
    ],
)
def test_the_title_says_what_was_measured(path, title):
    page = exported(SAMPLES / path).stdout
    assert f"<title>{title} &#183; ctview</title>" in page
    assert f"<h1>{title}</h1>" in page


def test_the_title_of_a_diff_names_the_metric_and_the_sides(tmp_path):
    save(recording({"a.c": (0, 10)}), old := tmp_path / "old.ctv")
    save(recording({"a.c": (0, 20)}), new := tmp_path / "new.ctv")
    page = ctview("diff", old, new, "--html", "--metric", "wall").stdout
    assert "<h1>Change in elapsed time: old → new</h1>" in unescape(page)


def test_the_page_starts_with_the_summary(tmp_path):
    profile = recording({"a.c": (0, 9), "b.c": (0, 3), "ld app": (9, 10)}, {"ld app": ["a.c"]})
    summary = summary_of(profile, [])
    shown = text(tabs(exported(saved(profile, tmp_path)).stdout)["Summary"])
    assert shown.split()[:4] == summary.lines[0].split()[:4]
    assert all(line in shown for line in summary.lines)
    assert all(part.label in shown for part in summary.parts)


@pytest.mark.parametrize(
    "path", ["gcc/logstat.ctv", "clang-build", "pidstat/report.txt", "vectorize/remarks.txt"]
)
def test_links_arrive_and_no_words_point_to_the_terminal(path):
    page = exported(SAMPLES / path, "--top", 3).stdout
    ids = re.findall(r' id="([^"]*)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]*)"', page)) <= set(ids)
    words = text(" ".join(tabs(page).values()))
    assert re.findall(r"--(?:top|hidden|metric|source)|ctview (?:why|PID)|the key", words) == []


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("9 more rows (--top 0 prints all)", "9 more rows"),
        ("`resident` has them: --metric resident, or the key m. Go.", "`resident` has them. Go."),
        ("It is a mapped file; `ctview PID` shows which.", "It is a mapped file."),
        ("Cut it. `ctview why a.h` lists the lines.", "Cut it."),
        ("Wait less. Open the row to see the functions.", "Wait less."),
        ("Pass --source DIR.", ""),
        ("Run `ctview tune build`, or add --param x=1 (not measured).", None),
    ],
)
def test_only_pointers_to_keys_and_to_the_profile_are_taken_out(written, shown):
    assert without_terminal_hints(written) == (written if shown is None else shown)


def test_only_lines_with_a_cost_are_coloured_and_more_strongly_for_more(tmp_path):
    (source := tmp_path / "a.c").write_text("int line;\n" * 6)
    builder = ProfileBuilder("test")
    unit = builder.add_unit("a.out", {"cpu": 121})
    for line, cost in {1: 100, 2: 20, 3: 1, 4: 0}.items():
        entry = builder.entry("lines", f"a.c:{line}", file=str(source), line=line)
        builder.add_stack([entry], unit, {"cpu": cost})
    builder.add_remarks([Remark("missed", "vectorize", "not vectorized", str(source), 5)])
    html = tabs(exported(saved(builder.build(), tmp_path), cwd=tmp_path).stdout)["Source"]
    assert re.findall(r'<tr id="[^"]*" class="(\w*)', html) == ["hot", "warm", "mild", "", "", ""]
    assert "not vectorized" in html


@pytest.mark.parametrize(
    ("peak", "unit", "marks"),
    [
        (1288, "count", [1600, 800, 0]),
        (9, "percent", [10, 5, 0]),
        (100, "percent", [100, 50, 0]),
        (64 << 20, "bytes", [80 << 20, 40 << 20, 0]),
    ],
)
def test_a_value_axis_has_round_marks(peak, unit, marks):
    assert value_marks(peak, unit) == marks


@pytest.mark.parametrize(
    ("end", "began", "labels"),
    [
        (35, None, "0 s,5 s,10 s,15 s,20 s,25 s,30 s,35 s"),
        (0.3, None, "0 s,0.05 s,0.1 s,0.15 s,0.2 s,0.25 s,0.3 s"),
        (40, 86_375, "23:59:40,23:59:50,00:00:00,00:00:10"),
    ],
)
def test_a_time_axis_has_round_marks(end, began, labels):
    assert re.findall(r">([^<]+)</text>", time_axis(end, began)) == labels.split(",")
