"""The pinned programs that the judge fetches for itself: Python, the C++ toolchain and the three servers."""
