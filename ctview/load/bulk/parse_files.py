"""Parses many files in parallel. This process uses one core, and each other core gets a worker."""

from __future__ import annotations

import io
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from ctview.load.bulk.cache_codec import Record, pack, unpack
from ctview.load.detect import Reading, read_source
from ctview.load.inputs import InputFile, ReadMeter
from ctview.model.cores import usable_cores
from ctview.parsers.workers import Pool

_BYTES_PER_WORKER = 8 << 20  # less is parsed sooner than a worker starts
_BYTES_PER_FILE = 16 << 10  # opening and recognising a file takes as long as parsing this much


class ParseJob(NamedTuple):
    """One file to parse, with its options."""

    source: InputFile
    format: str | None
    max_bytes: int
    is_one_of_many: bool

    def run(self, on_read: Callable[[float], None] = lambda fraction: None) -> Record:
        """Parses the file, and returns the result.

        A Clang trace gets special treatment if it is one of several inputs. Its stacks and largest
        tables are moved out of the profile and packed into bytes, to save memory.
        """
        reading = read_source(self.source, self.format, self.max_bytes, on_read)
        if self.is_one_of_many and len(reading.profiles) == 1 and reading.profiles[0].stacks:
            from ctview.load.bulk.trace_split import split  # numpy

            if parts := split(reading.profiles[0]):
                reading.profiles = [parts[0]]
                return Record(reading, [parts[1]])
        return Record(reading)


def parse_files(jobs: Sequence[ParseJob], meter: ReadMeter) -> Generator[Record]:
    """Yields each job's result in order. Closing the generator ends the workers."""
    pool = Pool[ParseJob, Record | bytes](
        _run_in_worker,
        size_of=lambda job: job.source.size,
        run_here=lambda job: job.run(meter.watching(job.source)),
        works_too=True,
        on_death=_left_out,
        on_wait=meter.show,
    )
    worker_count = workers_worth_starting([job.source.size for job in jobs])
    with closing(pool.map(jobs, worker_count)) as results:
        for result in results:
            yield unpack(io.BytesIO(result)) if isinstance(result, bytes) else result


def workers_worth_starting(sizes: Sequence[int]) -> int:
    """Returns how many workers would speed up the parsing of files of these sizes."""
    beside_the_largest = sum(sizes) - max(sizes, default=0) + _BYTES_PER_FILE * len(sizes)
    return max(0, min(usable_cores() - 1, len(sizes) - 1, beside_the_largest // _BYTES_PER_WORKER))


def _run_in_worker(job: ParseJob) -> bytes | None:
    if not job.source.is_unchanged():  # /dev/stdin, say, is another file in a worker
        return None
    packed = io.BytesIO()
    pack(job.run(), packed)
    return packed.getvalue()


def _left_out(job: ParseJob, cause: str) -> Record:
    problem = f"{job.source.name}: left out, because the process that read it died ({cause})"
    return Record(Reading(problems=[problem], lasting=False))
