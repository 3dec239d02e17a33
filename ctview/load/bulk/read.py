"""Loads large inputs through the cache and the worker pool."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing

from ctview.load.bulk.cache import Cache, Slot
from ctview.load.bulk.memory_tuning import (
    import_numpy_without_threads,
    map_large_blocks,
    return_free_memory,
)
from ctview.load.detect import Reading, combined, read_source, with_graph
from ctview.load.inputs import InputFile, ReadMeter
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress


def read_in_bulk(
    names: Sequence[str], sources: Sequence[InputFile], options: LoadOptions, progress: Progress
) -> Reading:
    """Returns the merged result of all files, and parses only those that are not cached."""
    if not options.cache:
        return _read_and_merge(sources, [None] * len(sources), options, progress)
    cache = Cache((options.format, options.max_bytes))
    merged = cache.merged_slot(names, sources) if len(sources) > 1 else None
    progress.update("Reading the cache", None)
    if merged and (reading := merged.get()):
        import_numpy_without_threads()
        return reading
    try:
        reading = _read_and_merge(sources, cache.slots(sources), options, progress)
        if merged and any(len(profile.inputs) > 1 for profile in reading.profiles):
            progress.update("Writing the cache", 1.0)
            merged.keep(reading)
        return reading
    finally:
        cache.trim()


def _read_and_merge(
    sources: Sequence[InputFile],
    slots: Sequence[Slot | None],
    options: LoadOptions,
    progress: Progress,
) -> Reading:
    from ctview.load.bulk.pool import Workers, workers_worth_starting
    from ctview.load.bulk.worker_main import ParseOrder

    jobs = [
        ParseOrder(*pair, options.format, options.max_bytes)
        for pair in zip(sources, slots, strict=True)
    ]
    cached = [bool(slot and slot.is_filled()) for slot in slots]
    fresh = [job for job, is_cached in zip(jobs, cached, strict=True) if not is_cached]
    meter = ReadMeter(sources, progress)

    def read_here(job: ParseOrder) -> Reading:
        reading = read_source(job.source, job.format, job.max_bytes, meter.watching(job.source))
        if job.slot:
            job.slot.keep(reading)
        return reading

    def in_order(parsed: Iterator[Reading]) -> Iterator[Reading]:
        for job, is_cached in zip(jobs, cached, strict=True):
            meter.turn_to(job.source)
            yield (job.slot.get() or read_here(job)) if job.slot and is_cached else next(parsed)
        workers.close()  # before the merge ends, which is when it needs the most memory
        return_free_memory()

    count = workers_worth_starting([job.source.size for job in fresh])
    with closing(Workers(fresh, count)) as workers:
        if len(sources) > 1:
            import_numpy_without_threads()
            map_large_blocks()
        reading = combined(in_order(workers.readings(read_here, meter.show)))
    return with_graph(reading, sources, progress)
