_target_: pipeline.studies.hopfield.capacity_stage.CapacityStage
_default_for_: [hopfield_capacity]
_rank_: 20
