_target_: pipeline.studies.equilibrium.scaling.stage.ScalingStage
_default_for_: [equilibrium]
_rank_: 52
