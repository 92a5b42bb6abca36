_target_: pipeline.studies.equilibrium.overview.curves.CurvesStage
_default_for_: [equilibrium]
_rank_: 50
