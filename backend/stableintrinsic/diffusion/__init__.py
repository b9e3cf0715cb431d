"""The models on Stable Diffusion: StableIntrinsic at the paper's size, and the public checkpoints."""
