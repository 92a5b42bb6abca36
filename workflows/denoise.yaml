# Which clean image lies under the noise of --input?
# Expect: on the generated example, with 15% of the pixels flipped, under 1% stay wrong, and the
# energy comes within 0.2% of the minimum cut's.
# Takes about 4 s on two cores.
description: Restore a noisy image, with an optional mask of missing pixels
study: denoise
