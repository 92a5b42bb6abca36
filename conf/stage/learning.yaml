_target_: pipeline.studies.boltzmann.stage.LearningStage
_default_for_: [boltzmann_encoder, boltzmann_train]
_rank_: 20
