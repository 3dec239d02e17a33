"""Loads large inputs through the cache and the worker pool."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache as once
from itertools import chain

from ctview.load.bulk.archive import scratch_archive
from ctview.load.bulk.cache import Cache
from ctview.load.bulk.cache_codec import Record
from ctview.load.bulk.memory_tuning import (
    import_numpy_without_threads,
    map_large_blocks,
    return_free_memory,
    reuse_large_blocks,
)
from ctview.load.bulk.packed_trace import PackedTrace
from ctview.load.bulk.preview import Preview
from ctview.load.detect import Reading, added_up, combined, with_graph, with_jobs
from ctview.load.inputs import InputFile, ReadMeter
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.model.deferred import LONG_VIEWS, METRIC
from ctview.model.facts import TRACE
from ctview.source.syntax.includes import Scans

_FEW = 5  # files to parse; these are done before a preview would be of use


def read_in_bulk(
    names: Sequence[str], sources: Sequence[InputFile], options: LoadOptions, progress: Progress
) -> Reading:
    """Returns the merged result of all files, and parses only those that are not cached."""
    if len(sources) > 1:
        import_numpy_without_threads()
        reuse_large_blocks()
    else:
        map_large_blocks()
    if not options.cache:
        records = _records(sources, None, options, progress)
        return _completed(_merged(records, sources, progress, {}))
    progress.update("Reading the cache", None)
    cache = Cache(names, (options.format, options.max_bytes))
    try:
        if not (whole := cache.get(sources)):
            cache.begin_update()
            common = cache.get([]) or Record(Reading())  # what belongs to no one input
            records = _records(sources, cache, options, progress)
            whole = _merged(records, sources, progress, common.scans)
            if len(sources) > 1:
                progress.update("Writing the cache", 1.0)
                cache.keep(sources, whole)
                if common.scans:
                    cache.keep([], common)
    finally:
        cache.close(sources)

    @once
    def parse_again() -> dict[int, PackedTrace]:
        records = _records(sources, None, options, Progress())
        return {trace.checksum: trace for record in records for trace in record.traces}

    for trace in whole.traces:  # another program may empty the cache while the screen is open
        trace.parse_again = parse_again
    reading = _completed(whole)
    map_large_blocks()
    return_free_memory()
    return reading


def _records(
    sources: Sequence[InputFile], cache: Cache | None, options: LoadOptions, progress: Progress
) -> Generator[Record]:
    """Yields each file's parse result in order, from the cache or from the worker pool."""
    from ctview.load.bulk.parse_files import ParseJob, parse_files

    jobs = [ParseJob(s, options.format, options.max_bytes, len(sources) > 1) for s in sources]
    cached = [bool(cache and cache.has([source])) for source in sources]
    fresh = [job for job, is_cached in zip(jobs, cached, strict=True) if not is_cached]
    meter, preview, scratch = ReadMeter(sources, progress), Preview(progress), once(scratch_archive)

    with closing(parse_files(fresh, meter)) as parsed:
        for job, is_cached in zip(jobs, cached, strict=True):
            meter.turn_to(job.source)
            if not (record := cache.get([job.source]) if cache and is_cached else None):
                record = job.run(meter.show) if is_cached else next(parsed)
                if cache:
                    cache.keep([job.source], record)
                for trace in record.traces:
                    if not trace.archive:
                        trace.move_to(scratch())
            preview.add(record.reading.profiles if fresh[_FEW:] else ())
            yield record
    map_large_blocks()
    return_free_memory()  # before the merge ends, which is when it needs the most


def _merged(
    records: Generator[Record], sources: Sequence[InputFile], progress: Progress, scans: Scans
) -> Record:
    """Merges the parse results of all input files into one.

    The stacks and largest tables of each Clang trace arrive packed into bytes, and normally stay
    packed. But an input that is not packed may also have stacks, or a table of templates,
    instantiations or functions. In that case all traces are unpacked before the merge.
    """
    traces: list[PackedTrace] = []
    misfits: list[Record] = []

    def outlines() -> Iterator[Reading]:
        for record in records:
            if not (record.traces or _fits_outline(record.reading)):
                misfits.append(record)
                map_large_blocks()
                return
            traces.extend(record.traces)
            yield record.reading

    with closing(records):
        whole = Record(added_up(outlines()), traces)
        if misfits:
            parts = chain([whole], (misfits.pop() for _ in range(1)), records)
            whole = Record(combined(map(_completed, parts)))
        else:
            whole.reading = with_jobs(whole.reading)
    return replace(whole, reading=with_graph(whole.reading, sources, progress, scans))


def _fits_outline(reading: Reading) -> bool:
    return not any(
        profile.stacks
        or profile.views.keys() & LONG_VIEWS
        or profile.metrics.get(METRIC, "seconds") != "seconds"
        or any(TRACE in unit.facts for unit in profile.units)
        for profile in reading.profiles
    )


def _completed(record: Record) -> Reading:
    if not record.traces:
        return record.reading
    from ctview.load.bulk.trace_sums import with_long_tables  # numpy

    return replace(
        record.reading, profiles=[with_long_tables(record.reading.profiles[0], record.traces)]
    )
