_target_: pipeline.studies.equilibrium.diagnostics.convergence.ConvergenceStage
_default_for_: [equilibrium]
_rank_: 70
