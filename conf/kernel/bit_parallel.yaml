_target_: pipeline.samplers.multispin.lattice.MultispinLatticeSampler
_samplers_: [metropolis]
_rank_: 10
