"""Groups compiler passes into families, such as `inlining`.

The passes in a family get slow for the same reason. Their names are listed here rather than in a
data file, to keep ctview's start-up fast.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache

OTHER = "other"

# The short names of GCC's passes and of LLVM's JSON timers, which no pattern can tell apart.
_SHORT_NAMES = {
    "checks": "verify",
    "variable-tracking": "vartrack debug-ata",
    "debug-info": "symout",
    "warnings": "waccess uninit early_uninit wrestrict walloca nonnullcmp post_ipa_warn "
    "infinite-recursion",
    "alias": "alias ealias pta aa basic-aa tbaa scoped-noalias-aa memoryssa memdep",
    "inlining": "integration cp icf ipa-sra devirt fnsplit fnsummary local-fnsummary "
    "free-fnsummary pure-const local-pure-const static-var visibility whole-program odr cdtor "
    "comdats single-use remove_symbols afdo profile ipa-profile_estimate free_lang_data",
    "upkeep": "cfg fixup_cfg cfgcleanup loopinit loopdone fix_loops loop2_init "
    "loop2_done loops machine-loops clean_state free_cfg rest_of_compilation all_optimizations "
    "early_optimizations opt_local_passes build_ssa_passes into_cfglayout outof_cfglayout "
    "profile_estimate",
    "loops": "vect slp ch ch_vect lim ivopts ivcanon ldist lsplit lversion linterchange unswitch "
    "pcom aprefetch ifcvt sccp iv-users canon-freeze licm scalar-evolution",
    "register-allocation": "ira lra postreload rnreg early_remat greedy evict seed spill Evict "
    "Spiller global_split local_split twoaddressinstruction register-coalescer liveintervals "
    "liveregmatrix livestacks livevars slotindexes phi-node-elimination spill-code-placement",
    "scheduling": "sched sched_fusion sms dbr lr_shrinkage post-RA-sched cleanup",
    "rtl": "PRE CPROP LSM web ree jump combine late_combine cse cse_local cprop gcse2 hoist "
    "store_motion fwprop ce dse1 dse2 ud_dce rtl_dce cprop_hardreg "
    "subreg reginfo dfinit dfinish ext_dce bbro bbpart csa cmpelim compgotos stv init-regs "
    "jump_after_combine block-placement branch-folder machine-cp machine-cse machine-sink "
    "postra-machine-sink dead-mi-elimination early-ifcvt machinelicm early-machinelicm",
    "tree-ssa": "fre pre dse dce cddce cdce ccp vrp evrp dom sra esra forwprop backprop phiprop "
    "phiopt mergephi copyprop reassoc sink thread threadfull ethread strlen slsr ssa eh ehopt "
    "ehcleanup ehdisp resx lower cplxlower veclower switchconv switchlower iftoswitch ifcombine "
    "cselim store-merging isolate-paths split-paths tailc tailr uncprop nrv sincos recip bswap "
    "widening_mul fab objsz early_objsz laddress tracer optimized gimplify SROA "
    "tree-dse crited release_ssa retslot instcombine simplifycfg gvn",
    "codegen": "expand final varconst vregs shorten mach pro_and_epilogue mode_sw stack split "
    "dwarf2 alignments isel combine1 combine2 combine_lt combine_lv emit codegenprepare "
    "prolog-epilog shrink-wrap atomic-expand",
}
_BY_NAME = {name: family for family, names in _SHORT_NAMES.items() for name in names.split()}

# Case-sensitive globs on the whole name. The first match wins.
_PATTERNS = (
    (
        "totals",
        "phase *|total time|callgraph functions expansion|callgraph ipa passes|Front end|Back end"
        "|Optimizer|Optimizer and code generation|Machine code generation|LLVM IR generation"
        "|Passes|*PassManager|*PassAdaptor|*RepeatedPass|ModuleInlinerWrapperPass"
        "|Front end and IR generation|c1|c1xx|c1.dll|c1xx.dll|c2|c2.dll",
    ),
    ("lookup", "*name lookup|*overload resolution"),
    ("checks", "*[Vv]erifier*|verify *|dump files|plugin *"),
    ("gc", "garbage collection"),
    (
        "front-end",
        "preprocessing|lexical analysis|parser*|PCH *|module *|Parse IR|LLVM IR parsing"
        "|Parsing|IR generation",
    ),
    ("templates", "[Tt]emplate instantiation|constraint *"),
    ("constexpr", "constant expression*|Constant evaluation"),
    (
        "variable-tracking",
        "variable tracking|var-tracking *|*DEBUG_VALUE*|Debug Variable Analysis|livedebug*"
        "|*debugvalues|Assignment*Tracking*",
    ),
    ("debug-info", "Debug Info Emission|DWARF Debug Writer|Debug types"),
    ("lto", "lto*|ipa lto *|whopr *|LTO|*Bitcode*Writer*"),
    ("warnings", "access analysis|uninit var analysis|warn[ _-]*|analyzer*|*array bounds*"),
    (
        "alias",
        "alias *|tree PTA|ipa points-to|*modref|*Alias Analysis*|*AA|*AAPass|AAManager"
        "|Memory*SSA*|Memory*Dependence*",
    ),
    ("codegen", "Partially inline*|partially-inline*|*inline?asm*|*inlining)|post-inline-*"),
    (
        "inlining",
        "*[Ii]nlin*|ipa *|callgraph *|*cgraph*|auto profile*|*CallGraph*|IPSCCP*|Interprocedural *"
        "|Global[OD][pC]*|Global Variable *|Dead Global *|Dead*Argument*|*FunctionAttrs*"
        "|*function attributes*|Called*Value*|Argument*Promotion*",
    ),
    (
        "upkeep",
        "loop init|loop fini|repair loop*|cfg *|dominance *|rebuild *|unaccounted *"
        "|rest of compilation|early local passes|branch prediction|*Dominator*Tree*|*domtree"
        "|*Dominance*|*Natural Loop*|LoopAnalysis|*Block*Frequency*|*block-freq|*branch-prob"
        "|*Branch*Probability*Analysis|Target*Analysis|Target * Information|*Proxy"
        "|RequireAnalysisPass|InvalidateAnalysisPass",
    ),
    ("rtl", "*Machine Loop Invariant*"),
    (
        "loops",
        "*[Ll]oop*|*vectorization|*Vectorize*|VectorCombine*|*unroll*|[Gg]raphite*|scev *"
        "|tree iv *|tree canonical iv|predictive commoning|tree prefetching|tree copy headers"
        "|tree check data*|LICM*|LCSSA*|IndVar*|Induction Variable*|Scalar*Evolution*"
        "|Optimize scalar/vector ops",
    ),
    (
        "register-allocation",
        "integrated RA|LRA *|reload*|early remat*|rename registers|*Register Alloc*|regalloc*"
        "|*Register Coalesc*|Live Interval*|Live Register*|Live Variable*|Live Stack*|virtreg*"
        "|Virtual Register*|Two-Address*|Eliminate PHI*|Spill Code*|Slot index*|Seed Live Regs"
        "|Global Splitting|Local Splitting",
    ),
    ("scheduling", "*[Ss]chedul*|delay branch sched|live range shrinkage"),
    (
        "rtl",
        "df *|CSE*|load CSE*|code hoisting|dead *|*combiner|forward prop|if-conversion*|rtl pre"
        "|register *|hard reg cprop|ext dce|[Pp]eephole*|trivially dead code|lower subreg"
        "|reorder blocks|combine stack adjustments|*Block Placement|Control Flow Optimizer"
        "|Machine Common*|Machine Copy*|Machine code sinking|Machine InstCombiner|*Machine Sink"
        "|*Tail Duplication|*tailduplication|Early If-Conversion|*dead machine instructions",
    ),
    (
        "codegen",
        "expand *|post expand *|initialize rtl|shorten branches|thread pro-*|machine dep reorg"
        "|mode switching|reg stack|*Instruction Selection|*-isel|*Assembly Printer|*asm-printer"
        "|Instruction Creation|DAG *|*Legalization*|legalize*|X86 *|x86-*|AArch64 *|aarch64-*"
        "|CodeGen*Prepare*|Expand *|Prologue/*|Shrink Wrap*|DWARF Exception Writer"
        "|variable output",
    ),
    (
        "tree-ssa",
        "tree *|gimple *|dominator *|*jump threading|PHI merge|out of ssa|store merging"
        "|straight-line *|isolate *|control dependences|split paths|scalar cleanup|if to switch*"
        "|address *|remove unused locals|*InstCombine*|InstSimplify*|*redundant instructions"
        "|Simplify*CFG*|SROA*|Early*CSE*|*GVN*|Global Value Numbering|*DCEPass|DSEPass|SCCP*"
        "|*Dead Code Elimination|Dead Store Elimination|Sparse Conditional*|*Jump*Threading*"
        "|*Value*Propagation*|Lazy*Value*|Constraint*Elimination*|MemCpy*|Reassociate*|Promote*"
        "|Tail*Call*|Coro*|MergedLoadStore*|Demanded*",
    ),
)
FAMILIES = frozenset({OTHER, *(family for family, _ in _PATTERNS)})

# Compiling every glob would slow start-up. Checking a literal part of each rules out most.
_RULES = [
    (max(re.split(r"[*?]|\[.*?]", pattern), key=len), pattern, family)
    for family, patterns in _PATTERNS
    for pattern in patterns.split("|")
]
_GCC_DUMP_PREFIXES = ("tree-", "rtl-", "ipa-")
_CUDA_ARCHITECTURE = re.compile(r" \[(?:compute|sm|lto)_\w++\]$")
_NVCC_HOST_STEP = re.compile(r"\S++ \((preprocessing|compiling|linking)(?: \d)?\)")


@lru_cache(maxsize=4096)
def family_of(name: str) -> str:
    """Returns the family (group of related passes) of a GCC or LLVM pass, such as `inlining`.

    `name` is the pass's name, in the spelling of any timing report. Returns `other` for an unknown
    pass.
    """
    candidates = spellings(name)
    for spelled in candidates:
        if spelled in _BY_NAME:
            return _BY_NAME[spelled]
    for spelled in dict.fromkeys(candidates):
        for piece, pattern, family in _RULES:
            if piece in spelled and fnmatchcase(spelled, pattern):
                return family
    return OTHER


def plain(name: str) -> str:
    """Strips the decorations that timing reports add to a compiler pass's name.

    Examples are `|`, ` #2` and `<...>`.
    """
    name = name.strip().removeprefix("`- ").lstrip("|*").removeprefix("llvm::")
    name = name.partition(" (under ")[0].partition("<")[0]
    name = _CUDA_ARCHITECTURE.sub("", name)
    if step := _NVCC_HOST_STEP.fullmatch(name):  # it starts with the host compiler's name
        return f"host {step[1]}"
    stem, mark, run = name.rpartition(" #")
    return stem if mark and run.isdigit() else name


def spellings(name: str) -> list[str]:
    """Returns the names under which to look up a compiler pass, the most exact first.

    For GCC's `tree-fre3`, they are `tree-fre3`, `tree-fre`, `fre3` and `fre`.
    """
    names = [plain(name)]
    if names[0].startswith(_GCC_DUMP_PREFIXES):
        names.append(names[0].partition("-")[2])
    return [form for spelled in names for form in (spelled, spelled.rstrip("0123456789"))]
