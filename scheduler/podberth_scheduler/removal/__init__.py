"""The way out of Podberth."""
