_target_: pipeline.samplers.cluster.sampler.SwendsenWang
_samplers_: [swendsen_wang]
_rank_: 50
