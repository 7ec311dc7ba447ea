#!/usr/bin/env bash
exec python3 evaluator.py /work/execution_env/solution_env/solution.py
