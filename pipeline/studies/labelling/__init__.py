"""Image denoising and stereo matching."""
