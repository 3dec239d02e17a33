#!/bin/sh
# Remakes each sample's reports with the real tools. Usage: make.sh [SAMPLE...]
# Each is built in a scratch copy with relative paths, so no report names this machine.
# logstat needs ctview on the PATH. The sample msvc is invented, and is not remade.
set -eu
export LC_ALL=C
unset MAKEFLAGS MAKELEVEL
samples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

profiled() {
    gcc -O0 -g -pg "$1" -o program -lm
    ./program >/dev/null
}

report() {
    case $1 in
    gprof)
        profiled rays.c
        gprof -b -l program
        ;;
    gprof-graph)
        # Without -l there are no hot lines, but callers have times as well as counts.
        profiled primes.c
        gprof -b program
        ;;
    gcc)
        make CXX=g++ CXXFLAGS='-std=c++17 -O2 -ftime-report' 2>&1
        ;;
    clang)
        set -- "${CLANGXX:-clang++-19}" -O2 -ftime-report -c words.cpp
        echo "$*"
        "$@" 2>&1
        ;;
    mono)
        # Debian has the log profiler in the package libmono-profiler.
        mcs -optimize+ Spelling.cs >&2
        mono --profile=log:calls,output=calls.mlpd Spelling.exe >&2
        mprof-report --traces --maxframes=1 --reports=call calls.mlpd
        ;;
    vectorize)
        rm -f remarks.txt # GCC adds to it
        gcc -O2 -g -fopt-info-vec-inline-optimized-missed=remarks.txt smooth.c -o smooth
        cp remarks.txt "$samples/vectorize"
        perf record -q -e cpu-clock:u -F 499 -o perf.data ./smooth >&2
        perf script -i perf.data -F +srcline | sed "s|$PWD/|./|"
        ;;
    perf-stat)
        gcc -O1 frames.c -o frames
        perf stat -r 5 -e task-clock,context-switches,minor-faults,major-faults ./frames 2>&1 >/dev/null
        ;;
    gnu-time)
        gcc -O1 "$samples/perf-stat/frames.c" -o frames
        /usr/bin/time -v ./frames 2>&1 >/dev/null
        ;;
    clang-build-analyzer)
        # It sums up the traces of the sample clang-build.
        mkdir build
        cp "$samples"/clang-build/*.json build
        ClangBuildAnalyzer --all build capture.bin >&2
        ClangBuildAnalyzer --analyze capture.bin
        ;;
    valgrind-annotate)
        gcc -O0 -g -fdebug-prefix-map="$PWD"=. collatz.c -o collatz
        valgrind -q --tool=callgrind --callgrind-out-file=callgrind.out ./collatz >&2
        callgrind_annotate callgrind.out | sed 's|\./\./collatz|collatz|'
        ;;
    pidstat)
        gcc -O1 phases.c -o phases
        ./phases &
        pidstat -r -p $! 1 40 | sed '1s/^Linux [^ ]* ([^)]*)/Linux 6.1.0 (example)/'
        wait
        ;;
    esac
}

# A recording holds absolute paths, so it is made in a folder with a neutral name. The paths end in
# gcc/FILE, by which ctview finds the sources beside the recording, wherever that is installed.
record_logstat() (
    mkdir /tmp/logstat
    trap 'rm -rf /tmp/logstat' EXIT
    cp -R "$samples/gcc" /tmp/logstat
    cd /tmp/logstat/gcc
    ctview record -- make -j2 CXX=g++ >&2
    gzip -9n <ctview.ctv >"$samples/gcc/logstat.ctv"
)

# It needs gperftools and Go's pprof. A profile names its program, so that has a neutral path too.
record_pprof() (
    mkdir /tmp/collatz
    trap 'rm -rf /tmp/collatz' EXIT
    cd /tmp/collatz
    cp "$samples/pprof/collatz.c" .
    gcc -O1 -g -fdebug-prefix-map="$PWD"=. collatz.c -o collatz -Wl,--no-as-needed -lprofiler
    CPUPROFILE=cpu.prof ./collatz >&2
    go tool pprof -proto -output "$samples/pprof/profile.pb.gz" collatz cpu.prof
)

[ $# -gt 0 ] || set -- logstat gprof gprof-graph gcc clang clang-build mono pidstat vectorize \
    perf-stat gnu-time pprof clang-build-analyzer valgrind-annotate nvcc
for sample; do
    if [ "$sample" = logstat ] || [ "$sample" = pprof ]; then
        "record_$sample"
        continue
    fi
    cp -R "$samples/$sample" "$scratch/$sample"
    if [ "$sample" = clang-build ]; then
        # Its reports are a trace for each source, and ninja's log.
        (cd "$scratch/$sample" && rm -f .ninja_log && ninja -j2 >&2)
        cp "$scratch/$sample"/*.json "$scratch/$sample/.ninja_log" "$samples/$sample"
        continue
    fi
    if [ "$sample" = nvcc ]; then
        (cd "$scratch/nvcc" && nvcc -c blur.cu --fdevice-time-trace blur \
            -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 \
            --time times.csv)
        gzip -9n <"$scratch/nvcc/blur.json" >"$samples/nvcc/blur.json.gz"
        # The tests hold the table of the same compile against the trace.
        cp "$scratch/nvcc/times.csv" "$samples/../tests/parsers/fixtures/nvcc"
        continue
    fi
    (cd "$scratch/$sample" && report "$sample") >"$scratch/report.txt"
    cp "$scratch/report.txt" "$samples/$sample/report.txt"
done
