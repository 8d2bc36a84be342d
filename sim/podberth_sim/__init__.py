"""The offline side: simulator, trainers, reports and the local control plane."""
