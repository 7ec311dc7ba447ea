"""Prints the order in which the policy runs a set of jobs."""

import sys

import policy
from jobs import draw

if __name__ == "__main__":
    print(*policy.order(draw(*map(int, sys.argv[1:]))))
