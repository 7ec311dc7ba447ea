"""FrontierCS's algorithmic track: C++17 sources, judged by a testlib checker or interactor."""
