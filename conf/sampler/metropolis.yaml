_target_: pipeline.samplers.settings.SingleFlipSettings
name: metropolis
reversal: true  # now and then try to reverse a whole chain; false where the dynamics is the subject
order: null     # fixed, or random: each visit goes to a site drawn at random
