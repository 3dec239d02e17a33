"""The unwinder on synthetic stacks, whose true frames are known."""

import random

import pytest

from ctview.live.perf.code_files import CodeFile
from ctview.live.perf.eh_frame import DEREF, OUTERMOST, REGISTER, Computed, Rule
from ctview.live.perf.unwind import CUT, NOWHERE, Unwinder, stack_copy_reader
from ctview.live.processors.aarch64 import AARCH64
from ctview.live.processors.x86_64 import X86_64

FILE, CODE, STACK_END = CodeFile("program"), 0x400000, 0x7F0000000000
KINDS = ("plain", "frame pointer", "reuses bp", "signal")
SEEDS = range(200)
on_each_processor = pytest.mark.parametrize(
    "processor", [X86_64, AARCH64], ids=lambda processor: processor.name
)


class Thread:
    """Makes random calls from the entry point, and keeps the stack that they leave."""

    def __init__(self, processor, seed, kinds=KINDS):
        self.processor, self.random = processor, random.Random(seed)
        self.ip, self.sp, self.bp, self.link = CODE, STACK_END, 0, 0
        self.rules, self.memory = {CODE: OUTERMOST}, {}
        self.frames = [(FILE, 0)]  # innermost first
        for _ in range(self.random.randint(1, 30)):
            self.call(self.random.choice(kinds))

    def enter(self, rule):
        self.ip = CODE + 0x100 * len(self.frames)
        self.rules[self.ip] = rule
        self.frames.insert(0, (FILE, self.ip - CODE))

    def call(self, kind):
        numbers, caller_sp = self.processor.registers, self.sp
        size = 16 * self.random.randint(2, 12)
        self.sp -= size
        # Local variables look like return addresses and like frame pointers.
        for address in range(self.sp, caller_sp, 8):
            decoys = (self.random.choice(list(self.rules)) + 1, address + 16, 0)
            self.memory[address] = self.random.choice(decoys)
        if kind == "signal":  # the kernel saves the registers of the interrupted instruction
            self.memory |= {self.sp: caller_sp, self.sp + 8: self.ip, self.sp + 16: self.bp}
            saved = (((REGISTER + numbers.sp, at), (DEREF, 0)) for at in (0, 8, 16))
            self.enter(Computed(*saved, is_signal=True))
            return
        signature = self.random.randrange(128) << 57 if self.processor.signs_return_addresses else 0
        self.memory[caller_sp - 8] = (self.ip + 1) | signature
        if kind == "plain":
            self.enter(Rule(numbers.sp, size, 0))
            return
        self.memory[caller_sp - 16] = self.bp
        if kind == "frame pointer":
            self.bp = caller_sp - 16
            self.enter(Rule(numbers.bp, 16, -16))
        else:
            self.bp = self.random.randrange(self.sp, caller_sp - 16, 8)
            self.enter(Rule(numbers.sp, size, -16))

    def kernel_chain(self):
        """The return addresses that the kernel finds by trusting the frame pointer."""
        chain, bp = [], self.bp
        while bp in self.memory and len(chain) < 127:
            chain.append(self.memory.get(bp + 8, 0))
            bp = self.memory[bp]
        return chain

    def step_at(self, address):
        if address not in self.rules:
            return NOWHERE, None
        return (FILE, address - CODE), self.rules[address]

    def walk(self, copied_words=None, chain=()):
        numbers = self.processor.registers
        registers = {numbers.ip: self.ip, numbers.sp: self.sp, numbers.bp: self.bp}
        if numbers.link:
            registers[numbers.link] = self.link
        words = [self.memory[address] for address in range(self.sp, STACK_END, 8)]
        unwinder = Unwinder({}, self.step_at, processor=self.processor)
        return unwinder.walk(registers, stack_copy_reader(self.sp, words[:copied_words]), chain)


@on_each_processor
def test_a_whole_copy_gives_every_frame_whatever_the_kernels_chain(processor):
    for seed in SEEDS:
        thread = Thread(processor, seed)
        assert thread.walk().stack() == tuple(thread.frames), seed
        assert thread.walk(chain=thread.kernel_chain()).stack() == tuple(thread.frames), seed


@on_each_processor
def test_a_short_copy_gives_the_inner_frames_and_no_false_one(processor):
    for seed in SEEDS:
        thread = Thread(processor, seed)
        words = thread.random.randrange(len(thread.memory) - 24) if len(thread.memory) > 24 else 0
        *frames, last = thread.walk(words).stack()
        assert last == CUT, seed
        assert frames == thread.frames[: len(frames)], seed


@on_each_processor
def test_frame_pointers_need_no_copy(processor):
    for seed in SEEDS:
        thread = Thread(processor, seed, kinds=["frame pointer"])
        assert thread.walk(0, thread.kernel_chain()).stack() == tuple(thread.frames), seed


@on_each_processor
def test_a_leaf_without_a_rule_is_followed_by_its_callers(processor):
    for seed in SEEDS:
        thread = Thread(processor, seed, kinds=["plain"])
        if processor.registers.link:
            thread.link = thread.ip + 1
        else:
            for word in [thread.ip + 1] + [0] * thread.random.randrange(7):
                thread.sp -= 8
                thread.memory[thread.sp] = word
        thread.enter(None)
        assert thread.walk().stack() == tuple(thread.frames), seed


def test_a_leaf_without_a_frame_returns_through_the_link_register():
    for seed in SEEDS:
        thread = Thread(AARCH64, seed)
        thread.link = thread.ip + 1
        thread.enter(Rule(AARCH64.registers.sp, 0, 0, saved_ip=0))
        assert thread.walk().stack() == tuple(thread.frames), seed


@on_each_processor
def test_a_corrupt_stack_ends_in_known_code(processor):
    for seed in SEEDS:
        thread = Thread(processor, seed)
        words = list(thread.memory.values())
        thread.random.shuffle(words)
        thread.memory = dict(zip(thread.memory, words, strict=True))
        assert set(thread.walk(chain=thread.kernel_chain()).places) <= set(thread.frames), seed
