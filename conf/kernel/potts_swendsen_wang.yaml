_target_: pipeline.samplers.discrete.cluster_sampler.PottsSwendsenWang
_samplers_: [swendsen_wang]
_rank_: 45
