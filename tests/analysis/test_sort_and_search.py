import pytest

from ctview.analysis.tables import sort_and_search


@pytest.mark.parametrize("descending", [False, True])
def test_names_are_sorted_and_searched_alike_in_small_batches(monkeypatch, descending):
    names = [f"{word}<{n % 5}>" for n in range(40) for word in ("Vector", "map", "vector")]
    rows = list(range(len(names)))[::-1]
    monkeypatch.setattr(sort_and_search, "_NAMES_IN_MEMORY", 7)
    order = sort_and_search.alphabetical(names, descending=descending)
    assert list(order) == sorted(
        range(len(names)), key=lambda n: names[n].lower(), reverse=descending
    )
    for text, wanted in {
        "vector 3": {"Vector<3>", "vector<3>"},
        "Vector 3": {"Vector<3>"},
        "re:p<[12]": {"map<1>", "map<2>"},
    }.items():
        found = sort_and_search.matching(rows, names, text)
        assert found == [row for row in rows if names[row] in wanted]
