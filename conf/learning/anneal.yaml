# Both phases are annealed from random states. The other files here have the same settings.
_target_: pipeline.studies.boltzmann.learning_rules.AnnealedLearning
name: anneal
cycles: 15000         # changes of the weights
learning_rate: 0.2    # ε
halving: 2000         # ε is divided by 1 + cycle / halving; null keeps it
decay: 0.0            # each cycle divides the weights by 1 + ε × decay
temperature: 1.0  # at which the machine runs and is measured
spread: 2.0           # the first weights have the standard deviation spread / √visible units
fitted_biases: true   # visible biases start at the data's log odds, and not at 0
until_solved: false   # an encoder stops once it is solved
batch_size: 16        # clamped patterns a cycle, and as many free runs; null takes each one twice
schedule: [3, 2.5, 2, 2, 1.75, 1.75, 1.5, 1.5, 1.25, 1.25, 1, 1]  # a sweep at each, times T
measured: 4           # sweeps at the temperature that follow, and count
signs: false          # move by ε × sign(p⁺ − p⁻)
usual_order: fixed    # of visits, unless sampler.order says otherwise
exploring: null       # the cycles for which the next three hold; null is all
drop: 0.0             # the probability that a clamped 1 becomes 0
rise: null            # and that a 0 becomes 1; null keeps the mean number of ones
heat: 1.0             # the clamped phase is this many times warmer
