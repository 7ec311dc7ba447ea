problem: unbuildable
verdict: null
score: null
state: error
problem_fault: true
message: interactor does not compile
