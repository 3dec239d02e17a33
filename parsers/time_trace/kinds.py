"""Classifies a trace's events by their names."""

import re
from functools import lru_cache

(
    OTHER,  # needs no row
    TOTAL,  # a sum over the whole run, dressed as a span
    ROOT,
    FRONT_END,
    BACK_END,
    HEADER,
    INSTANTIATION,
    CONSTEXPR,
    MODULE,  # its detail is the source file
    STEP,  # of the linker
    LEGACY_PASS,  # its detail is the pass
    CONTAINER,  # runs passes; its detail may be a function
    PASS,  # its detail may be a function
    UNKNOWN,  # a pass if it is in the back end, since those may have any name
) = range(14)

LINKER_ROOTS = ("ExecuteLinker", "COFF link")
LINKER_STEPS = ("Load input files", "Parse input files", "Read linker script", "LTO", "Link")
_NAMED = {
    **dict.fromkeys(("ExecuteCompiler", *LINKER_ROOTS), ROOT),
    "Frontend": FRONT_END,
    "Backend": BACK_END,
    "Source": HEADER,
    "InstantiateClass": INSTANTIATION,
    "InstantiateFunction": INSTANTIATION,
    "isPotentialConstantExpr": CONSTEXPR,
    "OptModule": MODULE,
    "OptFunction": CONTAINER,
    "RunPass": LEGACY_PASS,
    "RunLoopPass": LEGACY_PASS,
    "LTO": STEP,
    **dict.fromkeys(("Optimizer", "CodeGenPasses", "PerFunctionPasses", "PerModulePasses"), OTHER),
    **dict.fromkeys(
        ("Link", "CodeGen Function", "DebugType", "PerformPendingInstantiations"), OTHER
    ),
}
_RUNS_ON_MODULE = re.compile(
    r"ModuleTo\w++(?<=Adaptor)|ModuleInlinerWrapperPass|CoroConditionalWrapper"
    r"|PassManager<(?:llvm::)?Module|RequireAnalysisPass"
)
_CONTAINER = re.compile(r"(?:PassManager|Adaptor|RepeatedPass)$")


@lru_cache(maxsize=4096)
def kind_of(name: str) -> int:
    if name in _NAMED:
        return _NAMED[name]
    if name.startswith("Total "):
        return TOTAL
    if name.startswith("Evaluate"):
        return CONSTEXPR
    bare = name.partition("<")[0]
    if _RUNS_ON_MODULE.match(name):
        return OTHER
    if _CONTAINER.search(bare):
        return CONTAINER
    if " " in bare:
        return STEP
    if not name or name.startswith("Parse"):
        return OTHER
    return PASS if bare.endswith("Pass") else UNKNOWN
