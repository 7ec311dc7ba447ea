problem: puppet
verdict: checker_failed
score: 0
problem_fault: true
details: the input is malformed
