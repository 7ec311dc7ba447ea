"""Grades C++ solutions. A helper is a problem's checker or interactor.

- `case_grading.py` runs the solution and the helper on each case. Start here.
- `jails.py` defines their jails, commands and limits.
- `verdicts.py` turns the sandbox's reports into a case's result, and `reruns.py` decides when a case runs again.
- `elf.py` reads how much memory a binary needs in order to load.
- `helper_diagnosis.py` decides whether a helper is broken, in which case submissions get no score.
- `helper_probing.py` tests a helper on synthetic outputs, for the problem check.
"""
