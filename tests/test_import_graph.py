"""No module imports itself by way of others, not even inside a function or for types only."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import ctview


def sources():
    package = Path(ctview.__file__).parent
    # `parsers` and `tui` are links, which a recursive glob follows only if it starts in them.
    paths = [*package.glob("*.py"), *(p for top in package.iterdir() for p in top.rglob("*.py"))]
    names = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths)
    return {
        name.removesuffix(".__init__"): path.read_text(encoding="utf-8")
        for name, path in zip(names, paths, strict=True)
    }


def imports(source, modules):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would be missing from the graph"
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in modules else node.module


def check_for_circles(modules):
    TopologicalSorter({name: imports(text, modules) for name, text in modules.items()}).prepare()


def test_the_modules_import_each_other_in_no_circle():
    modules = sources()
    assert {"ctview.load.files", "ctview.parsers.gprof.build", "ctview.tui.app"} <= modules.keys()
    check_for_circles(modules)


@pytest.mark.parametrize("opening", ["def later():", "if TYPE_CHECKING:"])
def test_a_circle_closed_by_a_deferred_import_is_found(opening):
    with pytest.raises(CycleError):
        check_for_circles({"p.a": "from p.b import name", "p.b": f"{opening}\n from p import a"})
