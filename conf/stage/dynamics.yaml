_target_: pipeline.studies.dynamics.autocorrelation_stage.DynamicsStage
_rank_: 45
