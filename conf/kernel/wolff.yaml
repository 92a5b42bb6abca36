_target_: pipeline.samplers.cluster.sampler.Wolff
_samplers_: [wolff]
_rank_: 50
