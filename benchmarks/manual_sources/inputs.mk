# The files that the manual's commands take for granted. One name to a rule: manual.py lists them.
REPORT = g++ -ftime-report -c x.cpp -o /dev/null 2> $@
SAVE = ctview report $< -o $@
HOT_SOURCE = $(firstword $(filter loop.c,$(MAKECMDGOALS)) smooth.c)

# Programs
a.out:; gcc -O1 -g prog.c
program:; gcc -O1 -g -fno-omit-frame-pointer prog.c -o $@
watched:; gcc -O1 -g watched.c -o $@
bench.o:; gfortran -O2 -g -c bench.f90
App.exe:; mcs Spelling.cs -out:$@
x.ll:; clang++ -O2 -Xclang -disable-llvm-passes -S -emit-llvm x.cpp
loop.c:; cp smooth.c $@
src:; mkdir $@ && cp prog.c smooth.c $@

# Compile times. The later of two is the faster, as `diff --fail-above` must pass.
report.txt:; $(REPORT) -O2
before.txt:; $(REPORT) -O2 -DSIZE=400
after.txt:; $(REPORT) -O2
before.ctv: before.txt; $(SAVE)
after.ctv: after.txt; $(SAVE)
old.ctv: before.txt; $(SAVE)
new.ctv: after.txt; $(SAVE)
x-O0.txt:; $(REPORT) -O0
x-O1.txt:; $(REPORT) -O1
x-O2.txt:; $(REPORT) -O2
x-O3.txt:; $(REPORT) -O3
n100.txt:; $(REPORT) -DSIZE=100
n200.txt:; $(REPORT) -DSIZE=200
n400.txt:; $(REPORT) -DSIZE=400
n800.txt:; $(REPORT) -DSIZE=800
a.txt:; $(REPORT) -DSIZE=500
b.txt:; $(REPORT) -DSIZE=600
c.txt:; $(REPORT) -DSIZE=700

# Builds
build.log:; make --no-print-directory -B CXXFLAGS=-ftime-report > $@ 2>&1
build:; CXX=clang++ cmake -B $@ -G Ninja -DCMAKE_CXX_FLAGS=-ftime-trace && ninja -C $@
old-build: build; cp -a $< $@
main.ctv: build; $(SAVE)
ctview.ctv:; ctview record -- make -B

# Run times and remarks
gprof.txt:; gcc -g -pg prog.c -o prog && ./prog && gprof prog > $@
remarks.txt: $(HOT_SOURCE); gcc -O2 -g -fopt-info-vec-inline-optimized-missed $< -o smooth 2> $@
perf.txt: remarks.txt; perf record -F 499 ./smooth && perf script -F +srcline > $@
