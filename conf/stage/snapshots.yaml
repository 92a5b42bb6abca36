_target_: pipeline.studies.equilibrium.overview.snapshots.SnapshotStage
_default_for_: [equilibrium]
_rank_: 90
