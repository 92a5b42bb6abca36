# The free chains go on from cycle to cycle. For large machines.
_target_: pipeline.studies.boltzmann.learning_rules.PersistentLearning
name: persistent
cycles: 15000
learning_rate: 0.2
halving: 500
decay: 0.0
temperature: 1.0
spread: 3.0
fitted_biases: true
until_solved: false
batch_size: 16
schedule: [3, 2.5, 2, 2, 1.75, 1.75, 1.5, 1.5, 1.25, 1.25, 1, 1]
measured: 2
signs: false
usual_order: fixed
exploring: null
drop: 0.0
rise: null
heat: 1.0
