"""Checks the description of each processor against its compiler, headers and binutils."""

import re
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from ctview.live.perf.eh_frame import OUTERMOST, EhFrame, Rule
from ctview.live.processors.aarch64 import AARCH64
from ctview.live.processors.x86_64 import X86_64
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.source.machine.disassembly import instructions
from ctview.source.machine.line_addresses import file_code
from tests.support import ROOT, need_tool

pytestmark = pytest.mark.real_tools
SOURCE = ROOT / "tests/live/programs/portable.c"
PREFIXES = {X86_64.name: "x86_64-linux-gnu-", AARCH64.name: "aarch64-linux-gnu-"}
on_each_processor = pytest.mark.parametrize("processor", [X86_64, AARCH64], ids=PREFIXES)

STATICS = """
static char padding[5000];
static long *top;
static _Bool busy;
void set(long *pointer, int index) { top = pointer; busy = padding[index]++; }
long *read_pointer(void) { return top; }
void read_flag(long *count) { if (busy) ++*count; }
int main(void) {}
"""


def run(processor, tool, *arguments, text=None):
    command = [need_tool(PREFIXES[processor.name] + tool), *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def section_of(program, name):
    """Returns a section's bytes and its address."""
    with program.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(name)
        return section.data(), section["sh_addr"]


@on_each_processor
def test_system_calls_have_the_numbers_of_the_headers(processor):
    names = X86_64.system_calls.keys() | AARCH64.system_calls.keys()
    text = "#include <asm/unistd.h>\n" + "".join(f"@ {name} __NR_{name}\n" for name in names)
    expanded = run(processor, "gcc", "-E", "-P", "-", text=text)
    numbers = {name: int(number) for name, number in re.findall(r"@ (\w+) (\d+)", expanded)}
    assert processor.system_calls == numbers


@on_each_processor
@pytest.mark.parametrize("flags", ["-fPIE -pie", "-fno-PIE -no-pie"])
def test_static_variables_are_found_from_the_code_that_reads_them(processor, flags, tmp_path):
    program = tmp_path / "statics"
    run(processor, "gcc", "-O2", *flags.split(), "-xc", "-", "-o", program, text=STATICS)
    listing = run(processor, "nm", "-S", program)
    symbols = {
        name: (int(address, 16), int(size, 16))
        for address, size, name in re.findall(r"(\w+) (\w+) \w (\w+)", listing)
    }
    text, base = section_of(program, ".text")
    for decode, function, variable in [
        (processor.instructions.pointers_read, "read_pointer", "top"),
        (processor.instructions.flags_read, "read_flag", "busy"),
    ]:
        start, size = symbols[function]
        code = text[start - base : start - base + size]
        assert list(decode(code, start)) == [symbols[variable][0]]


def build_for_arm(folder, *flags):
    run(AARCH64, "gcc", "-O2", "-g", "-pthread", *flags, SOURCE, "-o", folder / "portable")
    return folder / "portable"


@pytest.fixture(scope="module")
def with_libc(tmp_path_factory):
    """A program for AArch64 with signed return addresses, and libc's hand-written code."""
    folder = tmp_path_factory.mktemp("static")
    return build_for_arm(folder, "-static", "-mbranch-protection=pac-ret+b-key")


def test_branches_of_aarch64_agree_with_objdump(with_libc):
    listing = run(AARCH64, "objdump", "-d", "--no-show-raw-insn", "-j.text", with_libc)
    expected = [
        (int(address, 16) + 4, None if name == "blr" else int(operand, 16), name != "b")
        for address, name, operand in re.findall(r"(\w+):\t(b|bl|blr)\t(\w+)", listing)
    ]
    assert len(expected) > 1000
    assert list(AARCH64.instructions.branches(*section_of(with_libc, ".text"))) == expected


def test_unwind_rules_of_aarch64_agree_with_readelf(with_libc):
    listing = run(AARCH64, "readelf", "--debug-dump=frames-interp", with_libc)
    bases = {"sp": AARCH64.registers.sp, "x29": AARCH64.registers.bp}
    with with_libc.open("rb") as stream:
        frames = EhFrame(stream.fileno(), AARCH64)
        elf = ELFFile(stream)
        shift, entry = next(elf.iter_segments("PT_LOAD"))["p_vaddr"], elf["e_entry"]
    assert frames.rule_at(entry + 16 - shift) is OUTERMOST
    kinds = set()
    by_link_register = re.findall(r"(?m)^(\w+) .* CIE .* ra=30$", listing)
    entries = re.findall(r"cie=(\w+) pc=\w+\.\.(\w+)\n( +LOC.*)\n((?:.+\n)+)", listing)
    for common, end, header, table in entries:
        rows = [dict(zip(header.split(), row.split(), strict=False)) for row in table.splitlines()]
        is_outermost = all(row.get("ra") == "u" for row in rows)  # "u" also means "not saved yet"
        # A register that is kept in another takes two words of its row.
        if is_outermost or common not in by_link_register or "(" in table:
            continue
        for address, row in {int(row["LOC"], 16): row for row in rows}.items():
            base, _, offset = row["CFA"].partition("+")
            if base not in bases or address >= int(end, 16):
                continue
            saved_bp, saved_ip = (int(row.get(name, "u")[1:] or 0) for name in ("x29", "ra"))
            rule = frames.rule_at(address - shift)
            assert isinstance(rule, Rule), hex(address)
            assert (*rule[:3], rule.saved_ip) == (bases[base], int(offset), saved_bp, saved_ip)
            kinds.add((base, bool(saved_ip)))
    assert kinds >= {("sp", False), ("sp", True), ("x29", True)}


def test_a_file_for_another_processor_has_no_rules(with_libc):
    with with_libc.open("rb") as stream:
        assert EhFrame(stream.fileno(), AARCH64).rule_at(0x2000)
        assert EhFrame(stream.fileno(), X86_64).rule_at(0x2000) is None


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,force-bti,-z,pac-plt", "-no-pie"]])
def test_stubs_of_aarch64_lead_to_the_slots_that_the_loader_fills(flags, tmp_path):
    program = build_for_arm(tmp_path, *flags)
    listing = run(AARCH64, "objdump", "-R", program)
    slots = {name: int(at, 16) for at, name in re.findall(r"(\w+) \w+JUMP_SLOT +(\w+)", listing)}
    code, base = section_of(program, ".plt")
    found = {}
    for address, name in re.findall(r"(\w+) <(\w+)@plt>:", run(AARCH64, "objdump", "-d", program)):
        start = int(address, 16)
        found[name] = AARCH64.instructions.stub_slot(code[start - base :][:24], start)
    assert found == slots != {}


@pytest.mark.parametrize("flags", [[], ["-c"]], ids=["program", "object"])
def test_instructions_of_aarch64_are_listed_on_any_machine(flags, tmp_path):
    program = build_for_arm(tmp_path, *flags)
    code = file_code(program, SOURCE, SourceFinder(SourceOptions(binary=program), [str(SOURCE)]))
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    (number,) = (number for number, text in lines if text.endswith("/* poll */"))
    listing = [row.text for row in instructions(code, number)]
    assert any(re.search(r" bl .*<poll(@plt)?>$", text) for text in listing), listing
