# The reader's own project, for the commands that say `make`.
x: x.cpp
	$(CXX) $(CXXFLAGS) $< -o $@
