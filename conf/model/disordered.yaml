_target_: pipeline.studies.disorder.settings.DisorderedSettings
_chosen_by_: [disorder, negative_share, mean_coupling, dilution, vacancies, random_field]
name: disordered
lattice: square           # the geometry takes every setting of model=lattice
L: null
coupling: 1.0
boundary: periodic
realization: 0            # which draw of the disorder; usually the axis grid.realization
disorder: null            # bimodal (±J) or gaussian: a random factor on each coupling
negative_share: null      # bimodal: the probability of -J, if not 0.5
mean_coupling: null       # gaussian: the factor's mean, if not 0
dilution: 0.0             # the probability that a bond is missing
vacancies: 0.0            # the mean fraction of sites that are missing
random_field: 0.0         # the strength of a random field on each site
field_disorder: gaussian  # or bimodal
