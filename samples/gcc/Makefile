CXXFLAGS = -std=c++17 -O2

logstat: main.o parse.o tally.o checksum.o print.o
	$(CXX) -o $@ $^

%.o: %.cpp logstat.h
	$(CXX) $(CXXFLAGS) -c $< -o $@
