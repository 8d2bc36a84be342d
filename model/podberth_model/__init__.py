"""The placement decision: node state, features, shortlist, value network and model files."""
