_target_: pipeline.studies.hopfield.recall_stage.RecallStage
_default_for_: [hopfield_recall]
_rank_: 20
