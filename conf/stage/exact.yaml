_target_: pipeline.studies.equilibrium.validation.exact_values.ExactStage
_default_for_: [equilibrium]
_rank_: 10
seconds: 10  # roughly the most that exact values may cost; more reaches larger models
