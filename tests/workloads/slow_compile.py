"""Writes a C++ file that is slow to compile for one chosen reason.

    slow_compile.py KIND SIZE > file.cpp           the slow form
    slow_compile.py KIND SIZE --fixed > file.cpp   the same job, rewritten to compile fast

Run it without arguments to list the kinds, their flags and a size that takes a few seconds.
The output depends only on the arguments. benchmarks/remedies.py times both forms.
"""

import random
import sys

KINDS = {}
rng = random.Random(1)


def kind(flags, size):
    def register(function):
        KINDS[function.__name__] = (function, flags, size)
        return function

    return register


def in_parts(statements, per_part, parameters, arguments):
    """Define run(). With per_part, spread its statements over functions that stay separate."""
    if per_part:
        starts = range(0, len(statements), per_part)
        for i in starts:
            yield f"[[gnu::noinline]] static void part{i}({parameters}) {{"
            yield from statements[i : i + per_part]
            yield "}"
        statements = [f"  part{i}({arguments});" for i in starts]
    yield f"void run({parameters}) {{"
    yield from statements
    yield "}"


@kind("-O1", 1000)
def complex(n, fixed):
    """One function of n std::complex formulas, as a computer algebra system exports them."""
    waves = [f"{rng.uniform(-8, 8):.6f} * kx + {rng.uniform(-8, 8):.6f} * ky" for _ in range(12)]

    def term():
        return f"{rng.random():.6f} / exp(cd(0, 1) * ({rng.choice(waves)}))"

    yield "#include <complex>\nusing cd = std::complex<double>;"
    lines = [f"  h[{i}] = cd({rng.random():.6f}, 0) + {term()} - {term()};" for i in range(n)]
    yield from in_parts(lines, 25 if fixed else 0, "cd *h, double kx, double ky", "h, kx, ky")


@kind("-O2 -g", 500)
def vartrack(n, fixed):
    """One function of n branches, each adding 8 locals that stay in scope to the end."""
    yield "int read_field(int);\nvoid report(int);"
    lines = []
    for i in range(n):
        derived = ", ".join(f"v{i}_{j} = v{i}_{j - 1} + key" for j in range(1, 8))
        lines.append(f"  int v{i}_0 = read_field({i}), {derived};")
        lines.append(f"  if (read_field(v{i}_1)) report(v{i}_1);")
    yield from in_parts(lines, 50 if fixed else 0, "int key", "key")


@kind("-O0", 180)
def templates(n, fixed):
    """Look up every member of a list of n types, by recursion."""
    yield "template <int> struct Tag {};\ntemplate <class... T> struct List {};"
    yield "template <class X, class L> struct Index;"
    if fixed:
        yield """\
template <class X, class... T> struct Index<X, List<T...>> {
  static constexpr int find() {
    bool same[] = {__is_same(X, T)...};
    int i = 0;
    while (!same[i]) ++i;
    return i;
  }
  static const int value = find();
};"""
    else:
        yield """\
template <class X, class... T> struct Index<X, List<X, T...>> { static const int value = 0; };
template <class X, class H, class... T> struct Index<X, List<H, T...>> {
  static const int value = 1 + Index<X, List<T...>>::value;
};"""
    yield "using All = List<" + ", ".join(f"Tag<{i}>" for i in range(n)) + ">;"
    for i in range(n):
        yield f"static_assert(Index<Tag<{i}>, All>::value == {i});"


@kind("-O0", 2000)
def headers(n, fixed):
    """A few big standard headers, then n uses of a macro that rescans its text 1024 times."""
    for name in ["iostream", "map", "regex", "future"]:
        yield f"#include <{name}>"
    yield "#define EVAL0(...) __VA_ARGS__"
    for level in range(1, 6):
        inner = f"EVAL{level - 1}"
        yield f"#define EVAL{level}(...) {inner}({inner}({inner}({inner}(__VA_ARGS__))))"
    for i in range(n):
        yield f"EVAL{1 if fixed else 5}(extern int option{i};)"


@kind("-O0", 60000)
def constexpr(n, fixed):
    """Count the primes below n at compile time."""
    yield """constexpr int count_primes(int limit) {
  int count = 0;
  for (int i = 2; i < limit; ++i) {
    bool prime = true;
    for (int d = 2; prime && d * d <= i; ++d) prime = i % d != 0;
    count += prime;
  }
  return count;
}"""
    if fixed:
        body = f"static int limit = {n}, count = count_primes(limit); return count;"
        yield f"int primes() {{ {body} }}"
    else:
        yield f"int primes() {{ constexpr int count = count_primes({n}); return count; }}"


@kind("-O0", 800)
def overloads(n, fixed):
    """n types, each with an operator<< in the same namespace, and one use of each."""
    yield "struct Log {};"
    for i in range(n):
        operator = f"Log &operator<<(Log &, const T{i} &)"
        if fixed:
            yield f"struct T{i} {{ T{i}(int); friend {operator}; }};"
        else:
            yield f"struct T{i} {{ T{i}(int); }};\n{operator};"
    for i in range(n):
        yield f"void show{i}(Log &log, const T{i} &x) {{ log << x << x; }}"


@kind("-O2", 2000)
def initializer(n, fixed):
    """A global std::map<std::string, std::string> with n entries in braces."""
    rows = [f'  {{"key{i}", "value{rng.getrandbits(40)}"}},' for i in range(n)]
    yield "#include <map>\n#include <string>"
    if fixed:
        yield "static const std::pair<const char *, const char *> rows[] = {"
        yield from rows
        yield "};\nstd::map<std::string, std::string> table(std::begin(rows), std::end(rows));"
    else:
        yield "std::map<std::string, std::string> table = {"
        yield from rows
        yield "};"


@kind("-O2", 2500)
def switch(n, fixed):
    """One switch of n cases in a loop, over n globals, as a generated state machine has."""
    cases = [
        f"    case {i}: if (g{i}) emit({i}); g{i} = g{rng.randrange(n)}; break;" for i in range(n)
    ]
    yield "void emit(int);"
    yield from (f"long g{i};" for i in range(n))
    if fixed:
        starts = range(0, n, 100)
        for i in starts:
            yield f"[[gnu::noinline]] static void part{i}(unsigned op) {{\n  switch (op) {{"
            yield from cases[i : i + 100]
            yield "  }\n}"
        yield "static void (*const parts[])(unsigned) = {" + "".join(f"part{i}, " for i in starts)
        yield "};"
        yield f"void run(const unsigned *pc) {{ for (; *pc < {n}; ++pc) parts[*pc / 100](*pc); }}"
    else:
        yield "void run(const unsigned *pc) {\n  for (;;) switch (*pc++) {"
        yield from cases
        yield "    default: return;\n  }\n}"


@kind("-O2", 1200)
def registers(n, fixed):
    """A loop that keeps n integers alive at once, as a generated circuit simulator does."""
    inputs = [(rng.randrange(n), rng.randrange(n)) for _ in range(n)]
    yield "long load(int);\nvoid store(long);\nvoid run(int steps) {"
    if fixed:
        yield (
            "  static const int in[][2] = {" + "".join(f"{{{a}, {b}}}, " for a, b in inputs) + "};"
        )
        loop = f"for (int i = 0; i < {n}; ++i)"
        yield f"  unsigned long v[{n}];\n  {loop} v[i] = load(i);"
        yield f"  while (steps--) {loop} v[i] += v[in[i][0]] ^ v[in[i][1]];"
        yield f"  {loop} store(v[i]);"
    else:
        yield from (f"  unsigned long v{i} = load({i});" for i in range(n))
        yield "  while (steps--) {"
        yield from (f"    v{i} += v{a} ^ v{b};" for i, (a, b) in enumerate(inputs))
        yield "  }"
        yield from (f"  store(v{i});" for i in range(n))
    yield "}"


@kind("-O0 -g", 6000)
def debuginfo(n, fixed):
    """n variables whose types are short to write, and over 10 kB long without the aliases."""
    yield "template <class A, class B> struct Pair {};\nusing Expr0 = int;"
    for i in range(1, 11):
        pair = f"Pair<Expr{i - 1}, Expr{i - 1}>"
        yield f"struct Expr{i} : {pair} {{}};" if fixed else f"using Expr{i} = {pair};"
    yield "template <int N, class T> struct Rule { int id; };"
    yield from (f"Rule<{i}, Expr10> rule{i};" for i in range(n))


def main(args):
    known = len(args) >= 2 and args[0] in KINDS and args[1].isdecimal()
    if not known or args[2:] not in ([], ["--fixed"]):
        rows = [f"{k:12}{size:<7}{flags:8}{f.__doc__}" for k, (f, flags, size) in KINDS.items()]
        sys.exit(__doc__ + "\n" + "\n".join(rows))
    print("\n".join(KINDS[args[0]][0](int(args[1]), bool(args[2:]))))


if __name__ == "__main__":
    main(sys.argv[1:])
