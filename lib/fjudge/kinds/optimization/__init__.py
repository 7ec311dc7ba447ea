"""FrontierOR's optimisation problems: solutions are checked for feasibility, and scored against references."""
