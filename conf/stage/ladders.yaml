_target_: pipeline.studies.equilibrium.diagnostics.ladders.LadderStage
_default_for_: [equilibrium]
_rank_: 70
