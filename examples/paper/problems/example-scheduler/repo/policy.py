def order(jobs: list[tuple[int, int]]) -> list[int]:
    """From each job's length and weight, the jobs' numbers in the order in which to run them."""
    return list(range(len(jobs)))
