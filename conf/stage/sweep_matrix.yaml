_target_: pipeline.studies.markov.sweep_matrix.SweepMatrixStage
_rank_: 15
