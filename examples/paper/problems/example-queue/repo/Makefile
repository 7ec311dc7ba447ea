bench: bench.cpp queue.h
	g++ -O2 -o $@ bench.cpp
