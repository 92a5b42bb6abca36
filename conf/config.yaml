defaults:
  - _self_
  - study: equilibrium
  - cluster: local

workflow: custom  # the name on the page and in the summary
description: ""  # the page's subtitle
grid: {}  # axes: each names a physics setting and gives its values
seed: 0  # of every random number, the disorder included
input: null  # the input files, as --input gives them
mask: null  # the mask file, as --mask gives it
report: true  # draw the page and its figures
refine: false  # add temperatures where the Binder curves cross
stages: {}  # from conf/stage; null turns one off
