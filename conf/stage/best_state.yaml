_target_: pipeline.studies.annealing.stage.BestStateStage
_default_for_: [anneal]
_rank_: 10
