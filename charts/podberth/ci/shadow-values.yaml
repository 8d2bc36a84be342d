mode: shadow
model:
  configMap: podberth-model
