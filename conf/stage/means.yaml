_target_: pipeline.studies.equilibrium.validation.means.MeansStage
_default_for_: [equilibrium]
_rank_: 74
