# Exact co-occurrences, for machines small enough to enumerate.
_target_: pipeline.studies.boltzmann.learning_rules.ExactLearning
name: exact
cycles: 3000
learning_rate: 0.5  # also the largest change of a weight in one cycle
halving: null
decay: 0.0
temperature: 1.0
spread: 2.0
fitted_biases: false
until_solved: false
usual_order: fixed
