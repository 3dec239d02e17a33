"""Writes the text of `ctview.mk`, whose rules build a precompiled header and guard its use.

The file holds the names of the user's make variables, and checksums of their values. It never holds
the values themselves. Each object file gets an order-only prerequisite that compares the stored
checksums with the current ones. That prerequisite inherits the object file's variables, so it sees
the flags that the compile is about to use.
"""

from __future__ import annotations

import hashlib
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctview.toolchain.compile import CLANG
from ctview.tune.generated_text import MARK, header_text, pch_options
from ctview.tune.plan import PrecompiledHeader

BUILT_FOLDER = ".ctview-pch"
_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# Without the second option, Clang refuses a header after a mere `touch` of one of its files.
_CLANG_OPTIONS = "-fpch-instantiate-templates -Xclang -fno-pch-timestamp -Qunused-arguments"

# The names have a dot, so a bare `export` in the user's makefile does not expand them.
CHECKSUM_FUNCTIONS = r"""
ctview.hash := \#
ctview.quote = '$(subst ','\'',$1)'
ctview.sum = cksum | tr -cd 0-9

# Shell commands that print a checksum: of flags, of a compiler's version, of the makefiles'
# recipes and private variables, and of a source up to its last include directive.
ctview.flags = printf %s $(call ctview.quote,$(strip $(subst $(CURDIR),,$1))) | $(ctview.sum)
ctview.compiler = LC_ALL=C $1 --version 2>/dev/null | sed -n 1p | $(ctview.sum)
ctview.makefiles = $(filter-out %.d %.Po %.Plo,$(MAKEFILE_LIST))
ctview.recipes = cat /dev/null \
  $(foreach ctview.file,$(ctview.makefiles),$(call ctview.quote,$(ctview.file))) 2>/dev/null \
  | LC_ALL=C awk '/^\t(.*\$$|.*[ \t]-|-)|:.*private[ \t]/ && !/ctview/' | $(ctview.sum)
ctview.source = LC_ALL=C awk '{ text = text $$0 "\n" } \
  /$(ctview.hash)[ \t]*(include|import)/ { printf "%s", text; text = "" }' <$1 | $(ctview.sum)
"""

_RULE_FUNCTIONS = r"""
ctview.why.flags := the compiler or the flags are not the verified ones
ctview.why.compiler := the compiler's version is not the verified one
ctview.why.recipes := a recipe or a private variable in the makefiles has changed
ctview.why.source := the source has changed at or above its last include directive
ctview.why.missing := it was not built

# Expands to the reason against using the header, or to "ok". Arguments: the header, the flags,
# their checksum, the source and its checksum.
ctview.verdict = $(shell \
  if [ "$$($(call ctview.flags,$2))" != $3 ]; then echo flags; \
  elif [ "$$($(call ctview.compiler,$($1.compiler)))" != $($1.version) ]; then echo compiler; \
  elif [ "$$($(ctview.recipes))" != $($1.recipes) ]; then echo recipes; \
  elif [ "$$($(call ctview.source,$4))" != $5 ]; then echo source; \
  elif [ ! -f $($1.folder)/ctview.inc.gch ]; then echo missing; \
  else echo ok; fi)

# Records the verdict. Arguments: the check target, the object and the verdict. A reason that is
# not about one source is given once.
ctview.decide = $(if $(filter ok,$3),$(eval ctview.use.$1 := yes),$(if $(ctview.said.$3),,\
  $(info ctview: the precompiled header is not used for $2: $(ctview.why.$3). \
  To use it, run ctview tune again.)$(if $(filter source,$3),,$(eval ctview.said.$3 := yes))))

# Prints a checksum for each file that the header in this folder was built from.
ctview.inputs = sed -e '1s/^[^:]*://' -e '/:$$/d' -e 's/\\$$//' -e 's/\$$\$$/$$/g' \
  -e "s/['\"]/\\\\&/g" $1/inputs.txt | xargs cksum && pwd -P

# Expands to "yes" if those files or the compiler have changed. Contents are compared, because a
# package manager installs headers with old times.
ctview.is_stale = $(if $(wildcard $1/checksums.txt),$(shell \
  { $(ctview.inputs); } 2>/dev/null | cmp -s - $1/checksums.txt || echo yes; \
  while read -r program; do if [ "$$program" -nt $1/checksums.txt ]; then echo yes; fi; \
  done <$1/programs.txt))

# Builds a header. If that fails, the objects are compiled without it.
ctview.build = @echo 'ctview: precompiling $($1.folder)/ctview.inc'; \
  mkdir -p $($1.folder) && echo '*' >$($1.folder)/../.gitignore \
  && rm -f $($1.folder)/ctview.inc.gch $($1.folder)/checksums.txt \
  && printf '%s\n' $($1.text) >$($1.folder)/ctview.inc \
  && $($1.command) $($1.arguments) -M -MF $($1.folder)/inputs.txt >/dev/null \
  && $($1.command) $($1.arguments) -MD -MF $($1.folder)/unused.txt -o $($1.folder)/partial \
  && for word in $($1.compiler) "$$($($1.compiler) -print-prog-name=$($1.backend))"; \
  do command -v -- "$$word" || :; done >$($1.folder)/programs.txt \
  && { $(call ctview.inputs,$($1.folder)); } >$($1.folder)/checksums.txt \
  && mv $($1.folder)/partial $($1.folder)/ctview.inc.gch \
  || { rm -f $($1.folder)/checksums.txt; echo 'ctview: the header did not compile'; }

# The recipe for a header. Under another compiler or other flags it is empty.
ctview.build_if_verified = $(if $(shell \
  [ "$$($(call ctview.flags,$($1.settings)))" = $($1.flags) ] \
  && [ "$$($(call ctview.compiler,$($1.compiler)))" = $($1.version) ] \
  && echo yes),$(ctview.build))

# Only a variable from the command line needs "override", which would hide later assignments.
ctview.override = $(if $(filter command-line environment-override,$(subst $() ,-,$(origin $1))),\
  override)

.PHONY: ctview-always
"""

_HEADER_RULES = """
{name}.folder := {folder}
{name}.text := {text}
{name}.compiler = $({compiler})
{name}.command = {command}
{name}.settings = {settings}
{name}.arguments := {arguments}
{name}.backend := {backend}
{name}.options := {options}
{name}.flags := {flags}
{name}.version := {version}
{name}.recipes := {recipes}
{name}.objects := {objects}

# The objects depend on the file "changed", which is touched when the header's inputs change.
ifneq ($(call ctview.is_stale,{folder}),)
{folder}/changed: ctview-always ; @rm -f $(@D)/ctview.inc.gch $(@D)/checksums.txt; touch $@
{folder}/ctview.inc.gch: ctview-always {folder}/changed
$({name}.objects): {folder}/changed
else
$({name}.objects): $(wildcard {folder}/changed)
endif
{folder}/ctview.inc.gch: ; $(call ctview.build_if_verified,{name})
"""

# A check target is intermediate, so make runs it only when its object is out of date.
_OBJECT_RULES = """
.INTERMEDIATE: {check}
{check}: | {folder}/ctview.inc.gch ; $(call ctview.decide,$@,{target},$(call \\
  ctview.verdict,{name},{flags},{flags_checksum},{source},{source_checksum}))
{target}: | {check}
$(eval {target}: $(call ctview.override,{compiler}) {compiler} += \\
  $$(and $$(ctview.use.{check}),$$(filter {source},$$<),$$({name}.options)))
"""

_FILE = """# {mark}. Include it at the end of your makefile.
# It precompiles headers in {built}, for the compiler, flags and sources that were verified.
ifeq ($(filter undefine,$(.FEATURES)),)
$(info ctview: the precompiled header is not used: it needs GNU make 3.82 or later.)
else
{body}
# Dependency files may name a header that has been deleted or moved.
%/ctview.inc: ;
endif
"""


class ObjectRule(NamedTuple):
    """The user's make rule for one object file, with paths exactly as make has them."""

    target: str  # `$@`
    source: str  # `$<`
    stem: str  # `$*`
    variables: tuple[str, ...] = ()  # that its recipe's compile command refers to

    def in_context(self, expression: str) -> str:
        """Wraps a make expression so that `$@`, `$<` and `$*` in it have this rule's values."""
        for name, value in (("*", self.stem), ("<", self.source), ("@", self.target)):
            if value:
                expression = f"$(foreach {name},{value},{expression})"
        return expression

    def settings(self, variables: Iterable[str]) -> str:
        """Returns a make expression that expands to the values of `variables` for this rule.

        The expansion also has the values of the include path variables, such as `CPATH`.
        """
        return self.in_context(references((*variables, *_SEARCH_PATHS), separator=" | "))


class VerifiedObject(NamedTuple):
    """An object file's make rule, with checksums of the flags and source that were verified.

    Its compile uses the precompiled header only while those checksums still match.
    """

    rule: ObjectRule
    flags_checksum: str
    source_checksum: str


@dataclass(frozen=True)
class VerifiedBuild:
    """The make variables and checksums of the compiles that share one precompiled header."""

    compiler_variable: str  # CC or CXX
    command_variables: Sequence[str]  # which together give the compiler and its flags
    flags_checksum: str
    version_checksum: str
    recipes_checksum: str
    objects: Sequence[VerifiedObject]
    compiler_cache: str = ""


def references(variables: Iterable[str], separator: str = " ") -> str:
    """Returns make syntax that refers to the variables, such as `$(CXX) $(CXXFLAGS)`."""
    return separator.join(f"$({name})" for name in variables)


def makefile_text(headers: Sequence[tuple[PrecompiledHeader, VerifiedBuild]]) -> str:
    """Returns the text of ctview.mk, which builds and uses the given precompiled headers."""
    body = CHECKSUM_FUNCTIONS + _RULE_FUNCTIONS
    for header, build in headers:
        body += _rules_for(header, build)
    return _FILE.format(mark=MARK, built=BUILT_FOLDER, body=body)


def _rules_for(header: PrecompiledHeader, build: VerifiedBuild) -> str:
    family, language = header.model.compile.family, header.model.language
    text = header_text(header.headers, family)
    targets = " ".join(verified.rule.target for verified in build.objects)
    # A later run with another result gets another folder, so it cannot pick up this header.
    identity = ascii((text, targets, build.flags_checksum, build.version_checksum))
    key = hashlib.sha256(identity.encode()).hexdigest()[:8]
    folder = f"{BUILT_FOLDER}/{key}"
    shared = {"name": f"ctview.{key}", "folder": folder, "compiler": build.compiler_variable}

    arguments = f"-x {language}-header {folder}/ctview.inc"
    options = pch_options(family, f"{folder}/ctview.inc.gch")
    if family == CLANG:
        arguments = f"{_CLANG_OPTIONS} {arguments}"
    else:
        options.append("-Wno-error=invalid-pch")
    rules = _HEADER_RULES.format(
        **shared,
        text=shlex.join(text.splitlines()).replace("$", "$$").replace("#", "$(ctview.hash)"),
        command=references(build.command_variables),
        settings=build.objects[0].rule.settings(build.command_variables),
        arguments=arguments,
        backend="cc1" if language == "c" else "cc1plus",
        options=" ".join(options),
        flags=build.flags_checksum,
        version=build.version_checksum,
        recipes=build.recipes_checksum,
        objects=targets,
    )
    for number, verified in enumerate(build.objects, 1):
        rules += _OBJECT_RULES.format(
            **shared,
            check=f"ctview-check-{key}-{number}",
            target=verified.rule.target,
            source=verified.rule.source,
            flags=verified.rule.settings(verified.rule.variables),
            flags_checksum=verified.flags_checksum,
            source_checksum=verified.source_checksum,
        )
    return rules
