_target_: pipeline.studies.markov.stage.MarkovStage
_default_for_: [markov_chain]
_rank_: 10
