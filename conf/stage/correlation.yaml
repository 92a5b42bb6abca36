_target_: pipeline.studies.equilibrium.correlation.stage.CorrelationStage
_default_for_: [equilibrium]
_rank_: 56
