"""Several LLVM reports in one text."""

import io
import itertools
import random
import re

import pytest

from ctview.parsers.compile_log import llvm_text
from ctview.parsers.input import Input
from tests.parsers.fixtures.llvm.tables import (
    ANALYSES,
    PASSES,
    STAGES,
    WHOLE,
    fixture,
    numbers,
    read,
    table,
    walls,
)
from tests.support import corpus_cases, corpus_file


def optimizer(time):
    return table(PASSES, {"GVNPass": time, "SROAPass": time / 2}) + table(
        ANALYSES, {"AAManager": time / 4}
    )


def code_generator(time):
    selection = table("Instruction Selection and Scheduling", {"DAG Combining 1": time / 4})
    return selection + table(PASSES, {"X86 DAG->DAG Instruction Selection": time, "A b": time / 2})


def ending(time):
    stages = table(STAGES, {"Code Generation Time": 4 * time, "LLVM IR Generation Time": time / 2})
    return stages + code_generator(time) + table(WHOLE, {"Clang front-end timer": 8 * time})


def clang(time):
    return optimizer(time) + ending(time)


def apart(*texts):
    return [numbers(report) for text in texts for report in read(text)[0]]


@pytest.mark.parametrize(("name", "expected"), corpus_cases("build-log"))
def test_corpus(name, expected):
    reports, warnings = read(corpus_file(name).read_bytes())
    assert [report.total["wall"] for report in reports] == expected.get("clang_walls", [])
    assert warnings == []
    assert all("InstCombinePass" in walls(report, "passes") for report in reports)
    assert all(first.last_line < second.first_line for first, second in itertools.pairwise(reports))


def test_optimizer_goes_to_the_only_compilation_that_it_fits():
    reports, warnings = read(optimizer(10) + optimizer(1) + ending(1) + ending(10))
    assert ([numbers(report) for report in reports], warnings) == (apart(clang(1), clang(10)), [])


def test_optimizer_that_fits_two_compilations_goes_to_neither():
    reports, warnings = read(optimizer(1) + optimizer(1.1) + ending(1) + ending(1.1) + clang(2))
    assert [numbers(report) for report in reports] == apart(ending(1), ending(1.1), clang(2))
    assert len(warnings) == 2
    assert all("make -O" in warning for warning in warnings)


def test_compilation_without_a_back_end_takes_no_passes():
    syntax_only = table(WHOLE, {"Clang front-end timer": 50})
    reports, _ = read(optimizer(1) + syntax_only + ending(1))
    assert [numbers(report) for report in reports] == apart(syntax_only, clang(1))


def test_tools_and_compilers_in_any_order():
    linker = optimizer(0.5) + code_generator(0.5)
    llc = code_generator(0.25) + table("LLVM IR Parsing", {"Parse IR": 0.1})
    for texts in itertools.permutations([linker, llc, fixture("opt19.txt"), clang(1)]):
        assert apart("".join(texts)) == apart(*texts)


def test_same_report_many_times():
    assert apart(fixture("clang14.txt") * 3) == apart(fixture("clang14.txt")) * 3


def test_reports_come_before_the_text_ends():

    content, covered = (clang(1) * 1000).encode(), []
    input = Input("log", lambda: io.BytesIO(content), on_read=covered.append)
    next(llvm_text.read(input, lambda line, message: pytest.fail(message)))
    assert max(covered) < 0.5


def test_command_echoed_into_a_name_costs_that_row_only():
    text = clang(1).replace("GVNPass", "GVN" + "cc -O2 -c other.c " * 5 + "\nPass")
    (report,), (warning,) = read(text)
    assert not any("GVN" in name for name in walls(report, "passes"))
    assert walls(report, "passes")["SROAPass"] == 0.5
    assert "lacks rows" in warning


def test_torn_last_table_ends_a_job_without_numbers():
    text = clang(1)
    at = text.rindex("  Clang front-end timer") - 9
    (report,), warnings = read(text[:at] + "   0.0001 (  3.0%)" + text[at:])
    assert (report.torn, report.total, report.views) == (True, {}, {})
    assert "mixed with other output" in warnings[0]


def writes(text):
    """The pieces in which Clang writes: a cell, a name, or part of a rule."""
    return re.findall(r" +[0-9.]+ \( *[0-9.]+%\)|===|   -+\w[\w+ ]+-+|[^\n=]+|\n", text)


def torn_together(texts, seed):
    chance = random.Random(seed)
    queues, pieces = [writes(text) for text in texts], []
    longest = chance.choice([20, 100, 300])
    while queues := [queue for queue in queues if queue]:
        queue, count = chance.choice(queues), chance.randint(1, longest)
        pieces += queue[:count]
        del queue[:count]
    return "".join(pieces)


def test_torn_reports_give_no_wrong_number():
    texts = [clang(1), clang(1.3), clang(7)]
    truths = {report.total["wall"]: report for text in texts for report in read(text)[0]}
    survivors = 0
    for seed in range(300):
        reports, warnings = read(torn_together(texts, seed))
        assert warnings or sorted(map(numbers, reports)) == sorted(apart(*texts)), seed
        for report in (read_back for read_back in reports if not read_back.torn):
            survivors += 1
            assert report.total["wall"] in truths, seed
            truth = truths[report.total["wall"]]
            assert report.total.items() <= truth.total.items(), seed
            true_rows = {row for view in truth.views for row in walls(truth, view).items()}
            phases = walls(truth, "phases")  # these stand as they are if their table is not whole
            true_rows.add(("Code Generation Time", phases["Optimizer and code generation"]))
            true_rows.add(("LLVM IR Generation Time", phases["LLVM IR generation"]))
            for view in report.views:
                for name, wall in walls(report, view).items():
                    assert name == "(unaccounted)" or (name, wall) in true_rows, seed
    assert survivors > 200
