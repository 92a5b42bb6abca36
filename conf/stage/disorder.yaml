_target_: pipeline.studies.disorder.stage.DisorderStage
_default_for_: [equilibrium]
_rank_: 30
significance: 2  # errors by which the sizes' Binder ratios must differ on each side of a crossing
