_target_: pipeline.studies.dynamics.loop_stage.LoopStage
_default_for_: [hysteresis]
_rank_: 50
