"""The value network: its weights, its two forward passes, its named inputs, and model folders."""
