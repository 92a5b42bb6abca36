_target_: pipeline.studies.labelling.stage.LabellingStage
_default_for_: [denoise, stereo]
_rank_: 10
seconds: 10  # roughly the most that α-expansion may cost; it is left out where that is too little
