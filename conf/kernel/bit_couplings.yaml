_target_: pipeline.samplers.multispin.graph.MultispinGraphSampler
_samplers_: [metropolis]
_rank_: 20
_tempered_: pipeline.samplers.multispin.graph.MultispinTempering  # compiled with its swaps
