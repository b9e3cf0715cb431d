"""Training StableIntrinsic as its paper does."""
