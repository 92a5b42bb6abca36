# The protocol of Ackley, Hinton and Sejnowski (1985).
_target_: pipeline.studies.boltzmann.learning_rules.AnnealedLearning
name: paper
cycles: 3000
learning_rate: 2.0
halving: null
decay: 0.0
temperature: 10.0
spread: 0.0
fitted_biases: false
until_solved: true
batch_size: null
schedule: [2, 2, 1.5, 1.5, 1.2, 1.2, 1, 1, 1, 1]
measured: 10
signs: true
usual_order: random
exploring: null
drop: 0.15
rise: null
heat: 1.0
