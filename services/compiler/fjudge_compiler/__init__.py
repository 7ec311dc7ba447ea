"""The compiler service: builds solutions, checkers and interactors."""
