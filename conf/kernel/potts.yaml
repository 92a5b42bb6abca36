_target_: pipeline.samplers.discrete.sampler.SimdPottsSampler
_samplers_: [metropolis, heat_bath]
_rank_: 45
