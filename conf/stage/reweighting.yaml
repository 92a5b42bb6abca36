_target_: pipeline.studies.equilibrium.reweighting.stage.ReweightingStage
_default_for_: [equilibrium]
_rank_: 54
