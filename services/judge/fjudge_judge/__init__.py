"""The judge service: runs test cases, checkers and interactors."""
