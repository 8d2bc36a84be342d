"""DeepRM's experiment: batch jobs on pooled resources."""
