"""In each source below, `@name` at the end of a line says that this name must lead there."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.source.function_names import possible_signatures
from ctview.source.lookup.finder import Found, Missing, SourceFinder, SourceOptions
from ctview.source.syntax.c_functions import c_definitions
from ctview.source.syntax.fortran_procedures import fortran_definitions
from tests.support import ROOT, corpus_file

SOURCES = {
    "a.c": r"""
int sum(int n);
/* int sum(int n) { */
const char *text = "int sum(int n) {", brace = '{';
#define OPEN(x) \
  int sum(int n) {
#if 0
int sum(int n) { it's off
#endif
static int
sum(int n) { @sum @_sum @sum.constprop.0 @sum.part.0.cold @sum <cycle 1>
  if (only_called(n)) { return sum(n - 1); }
}
struct point *make(void) { } @make
struct point origin = { 1, 2 };
int old(a, b) int a; @old
  char *b; { }
void (*handler(int signal))(int) { } @handler
#ifdef WIDE
void either(long n) { @either
#else
void either(int n) {
#endif
}
API(int) __attribute__((hot)) marked(int x) LOCKS(mutex) { } @marked
void FFT(void) { } @FFT
""",
    "a.cpp": r"""
auto raw = R"x(" void f() { )x"; int big = 1'000; namespace geo::flat {
template <class T, int N = (1 > 2)> class API Grid final : public Base<T> {
 public:
  Grid() : a{1}, b(2), c{} { } @geo::flat::Grid<int, 3>::Grid()
  Grid(const Grid &other) { } @geo::flat::Grid<int, 3>::Grid(geo::flat::Grid<int, 3> const&)
  Grid(Grid &&other) { } @geo::flat::Grid<int, 3>::Grid(geo::flat::Grid<int, 3>&&)
  ~Grid() { } @geo::flat::Grid<int, 3>::~Grid()
  T &operator[](int i) { } @geo::flat::Grid<int, 3>::operator[](int)
  T operator [] (int i) const { } @geo::flat::Grid<int, 3>::operator[](int) const
  T operator()(int a, int b = f(1, 2)) { } @geo::flat::Grid<int, 3>::operator()(int, int)
  explicit operator bool() const { } @geo::flat::Grid<int, 3>::operator bool() const
  int size() const;
};
template <class T> int Grid<T>::size() const { } @geo::flat::Grid<int>::size() const
}
struct Other { int size() const { } }; @Other::size() const @public: int __cdecl Other::size(void)
template <class T> bool operator<(T, T) { } @bool operator< <A>(A, A) @_ZltIiEbT_S0_
ostream &operator<<(ostream &out, A a) { } @operator<<(std::ostream&, A)
double scale(double x) { } @scale(double) @_Z5scaled.isra.0 @scale(double) [clone .cold]
long scale(long x) { } @scale(long) @__Z5scalel
long scale(long x, std::map<int, int> m) { } @scale(long, std::map<int, int>)
namespace { auto name() noexcept(true) -> decltype(g()) { } } @(anonymous namespace)::name[abi:x]()
template <class F> void each(F f) { } @void each<main::{lambda(int)#1}>(main::{lambda(int)#1})
extern "C" { void exported() { } } @exported
int main() {
  each([&](int i) { }); @main::{lambda(int)#1}::operator()(int) const @_ZZ4mainENKUliE_clEi
}
using namespace geo;
void Shape::draw() { } @geo::Shape::draw()
TEST(Grids, Grow) { } @Grids_Grow_Test::TestBody()
""",
    "a.f90": """
module Plate
  interface
    subroutine solve(x)
    end subroutine
  end interface
  real function_values(3)
contains
  ! subroutine relax(u)
  pure SUBROUTINE Relax(u, & @__plate_MOD_relax @plate_mp_relax_ @_QMplatePrelax @plate::relax
      & v)
    if (u > 0) then; print *, 'end'; end if
  end subroutine Relax
  real(kind=kind(1d0)) function norm(x) result(y) @__plate_MOD_norm._omp_fn.0
  end function
end module
subroutine relax() bind(c, name="relax") @relax_
end
subroutine solve(x) @solve_ @SOLVE
end
subroutine step(x) & @Heat_Step
    bind(C, name="Heat_Step") ! was bind(c, name="only_called")
end
submodule (Plate) edges
contains
  module procedure cool @__plate_MOD_cool
  end procedure
  subroutine trim_edge @__plate.edges_MOD_trim_edge
  end subroutine
end submodule
program heat @MAIN__ @MAIN__._omp_fn.1
contains
  subroutine inner @inner.0
  end subroutine
end program
""",
    "a.f": """
C     SUBROUTINE DAXPY(N)
      SUBROUTINE DAXPY(N, @daxpy_
     $  X)
   10 CONTINUE
      END
      DOUBLE PRECISION FUNCTION DDOT(N) @ddot_
      END
      REAL*8 FUNCTION @dnrm_
     1  DNRM(N)
      END
""",
    "a.cs": """
namespace App.Core {
  [Tag("{")] public class Store<T> : Base where T : class {
    string path = @"c:\\", text = $"{(a ? "}" : "")}";
    Func<int> field = () => { return 1; };
    static Store() { } @App.Core.Store`1<T_REF>:.cctor ()
    public Store() : base(1) { } @App.Core.Store`1<T_REF>:.ctor ()
    ~Store() { } @App.Core.Store`1:Finalize ()
    public int Count { get { return 1; } } @App.Core.Store`1<int>:get_Count ()
    public int Twice => Count * 2; @App.Core.Store`1:get_Twice ()
    public T this[int i] { set { } } @App.Core.Store`1:set_Item (int,T)
    [Pure(1)] U Map<U>(Func<T, U> f) where U : new() { } @App.Core.Store`1:Map<long> (F`2<a, b>)
    void Put(int a) { } @App.Core.Store`1:Put (int)
    void Put(float a) => Put(1); @App.Core.Store`1:Put (single)
    void Put(A a, B b) { } @Store.Put (RC,RF) @(wrapper remoting-invoke) App.Core.Store:Put (A,B)
    public static T operator +(T a, T b) { } @App.Core.Store`1:op_Addition (T,T)
    void IDisposable.Dispose() { } @App.Core.Store`1:System.IDisposable.Dispose ()
    class Node { void Put(int a) { } } @App.Core.Store`1/Node<T>:Put (int)
    IEnumerable<T> All() { } @App.Core.Store`1/<All>c__Iterator0<T>:MoveNext ()
    void Each() {
      Run(x => x); @App.Core.Store`1:<Each>m__0 (int) @App.Core.Store`1/<>c:<Each>b__3_0 (int)
    }
  }
}
""",
    "b.cs": """
namespace Flat;
record Pair(int A, int B) { int Sum() => A + B; } @Flat.Pair:Sum ()
""",
}
MARK = re.compile(r' @(?!")')


@pytest.fixture
def finder(write):
    for file, text in SOURCES.items():
        path = write(f"src/{file}", "\n".join(MARK.split(x)[0] for x in text.split("\n")))
    return SourceFinder(SourceOptions((path.parent,)))


@pytest.mark.parametrize("file", SOURCES)
def test_each_name_leads_to_its_definition(finder, file):
    lines = enumerate(SOURCES[file].split("\n"), 1)
    expected = {name: (file, number) for number, x in lines for name in MARK.split(x)[1:]}
    answers = {name: finder.function(name) for name in expected}
    sure = {n: a for n, a in answers.items() if isinstance(a, Found)}
    assert {name: (place.path.name, place.line) for name, place in sure.items()} == expected
    assert all(place.guess.endswith("found by name") for place in sure.values())


@pytest.mark.parametrize(
    "name",
    [
        *("only_called", "f", "OPEN", "function_values_", "<spontaneous>", "", "(unaccounted)"),
        *("std::vector<int>::size() const", "std::scale(double)", "__other_MOD_relax"),
        *("System.Collections.ArrayList:get_Count ()", "draw()"),
    ],
)
def test_calls_and_namesakes_in_other_scopes_are_not_definitions(finder, name):
    assert isinstance(finder.function(name), Missing)


def test_the_end_of_the_body(finder):
    ends = [finder.function(name).last_line for name in ("sum", "either", "__plate_MOD_relax")]
    assert ends == [13, 24, 13]


def test_a_fortran_program_needs_no_heading():
    (program,) = fortran_definitions("C     Old\n      CALL DAXPY(1, X)\n      END\n", True)
    assert (program.signature, program.line, program.last_line) == (
        *possible_signatures("MAIN__"),
        2,
        3,
    )


@pytest.mark.parametrize(
    ("heading", "scope"),
    [
        ("namespace std _GLIBCXX_VISIBILITY(default)", "std"),
        ("namespace a::b visibility(default) OTHER", "a::b"),
        ("namespace V2 ABI_TAG", "V2"),
        ("namespace EXPORT geo", "geo"),
        ("inline namespace v1 __attribute__((abi_tag(1)))", "v1"),
        ("namespace [[deprecated]] old", "old"),
        ("namespace HIDDEN(x)", ""),
        ('_Pragma("once") register_it(x) namespace geo', "geo"),
        ("class dll_api(core) Grid", "Grid"),
        ("class API DEPRECATED(why) FFT FINAL : public Base", "FFT"),
        ("class Grid SEALED", "Grid"),
        ("class Grid DERIVES(Base)", "Grid"),
        ("template <> struct API DEPRECATED(why) std::hash<Grid>", "std::hash"),
        ("struct alignas(16) [[nodiscard]] Cell final", "Cell"),
        ("typedef struct __attribute__((packed))", ""),
        ("union ALIGNED(8) __declspec(novtable) Cell", "Cell"),
        ('BEGIN(x) extern "C"', ""),
        ('extern "C++" EXPORT __attribute__((visibility("default")))', ""),
    ],
)
def test_macros_and_attributes_do_not_make_a_scope_a_function(heading, scope):
    found = c_definitions(heading + " { int f() { } } int g() { }", False)
    assert [("::".join(d.signature.scope), d.signature.name) for d in found] == [
        (scope, "f"),
        ("", "g"),
    ]


@pytest.mark.parametrize(
    "heading",
    [
        *("struct point FFT(void)", "class Grid *FFT(void)", "struct point *FFT(void) LOCKS(m)"),
        *(
            "struct point FFT(void) NOEXCEPT",
            "bool operator== [[nodiscard]] (A a)",
            'extern "C" API FFT(int n)',
        ),
    ],
)
def test_a_function_may_start_like_a_scope(heading):
    found = c_definitions(heading + " { each(x) { } }", False)
    assert [(len(d.signature.scope), d.line) for d in found] == [(0, 1)]
    assert found[0].signature.name != "each"


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ('Meters operator""_m(long double n)', 'operator""_m'),
        ('Meters operator "" _m(long double n)', 'operator""_m'),
        ("template <class T> T cast(T t) noexcept requires is_plain(T)", "cast"),
        ("bool has(Test test = [](int) { return true; }, int n = 1)", "has"),
        ("template <class T> requires (N > 1) T cast(T t) requires is_plain(T)", "cast"),
    ],
)
def test_literals_constraints_and_lambdas_leave_the_name_alone(heading, name):
    found = c_definitions(heading + " { }\nint g() { }", False)
    assert [definition.signature.name for definition in found] == [name, "g"]


def test_preprocessed_copies_are_not_searched(write, finder):
    write("src/a.i", "int sum(int n) { }")
    assert finder.function("sum").guess == "found by name"


def test_doubts_are_stated(write, finder):
    write("src/b.c", "int sum(int n) { }")
    assert finder.function("sum").guess == "1 of 2 of this name"
    assert finder.function("scale()").guess.endswith("but its parameters differ")
    assert "--binary" in finder.function("absent").advice


@pytest.mark.parametrize(
    ("folder", "name", "file", "line"),
    [
        ("gprof", "geo::Grid<double, 64>::operator()(int, int) const", "grid.cpp", 8),
        ("gprof", "_ZN12_GLOBAL__N_15applyEPFddERA4_d", "grid.cpp", 18),
        ("gprof", "main::{lambda(int)#1}::operator()(int) const", "grid.cpp", 23),
        ("gprof", "is_odd", "cycle.c", 16),
        ("gprof", "MAIN__", "heat.f90", 18),
        ("mono", "Nested:Run<long> (System.Func`2<int, long>)", "Nested.cs", 4),
        ("mono", "Nested/<Main>c__AnonStorey0:<>m__0 (int)", "Nested.cs", 10),
    ],
)
def test_corpus(write, folder, name, file, line):
    found = SourceFinder(SourceOptions(), [str(corpus_file(f"{folder}/generated"))]).function(name)
    assert (found.path.name, found.line) == (file, line)


def test_the_gprof_sample_is_in_step_with_its_source(write):
    report = ROOT / "samples/gprof/report.txt"
    finder = SourceFinder(SourceOptions(), [str(report)])
    places = set(re.findall(r"(\w+) \(rays\.c:(\d+) @", report.read_text()))
    assert len(places) > 20
    for name, line in places:
        found = finder.function(name)
        assert found.line <= int(line) <= found.last_line


PIECES = [
    *"(){}<>[];:,.~=&'\"/\n #@`",
    *("::", "=>", "f", "operator", "class ", "end", "#if 0", "#else", "subroutine ", "module "),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_can_be_scanned(text):
    found = [
        d
        for flag in (False, True)
        for d in c_definitions(text, flag) + fortran_definitions(text, flag)
    ]
    assert all(1 <= definition.line <= text.count("\n") + 1 for definition in found)
    assert all(signature.name for signature in possible_signatures(text))


@pytest.mark.parametrize(
    "closure", ["f(int)::'lambda'(int&)", "f()::{lambda()#1} const&", "f::$_0"]
)
def test_a_function_that_returns_a_lambda_is_not_that_lambda(closure):
    (read,) = possible_signatures(f"{closure} std::for_each<int*>(int*, int*)")
    assert (read.scope, read.name, read.inner) == (("std",), "for_each", None)
