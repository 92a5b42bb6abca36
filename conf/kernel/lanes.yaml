_target_: pipeline.samplers.single_flip.sampler.SimdSingleFlipSampler
_samplers_: [metropolis, heat_bath]
_rank_: 50
