# Annealing with a warm, noisy clamped phase at first, so that patterns find codes of their own.
_target_: pipeline.studies.boltzmann.learning_rules.AnnealedLearning
name: explore
cycles: 9000
learning_rate: 2.0
halving: 3000
decay: 0.0
temperature: 1.0
spread: 0.04
fitted_biases: false
until_solved: false
batch_size: 16
schedule: [2.5, 2.25, 2, 2, 1.75, 1.75, 1.5, 1.5, 1.25, 1.25, 1, 1]
measured: 4
signs: false
usual_order: fixed
exploring: 8000
drop: 0.07
rise: null
heat: 1.68
