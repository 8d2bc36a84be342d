{{- if and .Values.podDisruptionBudget.enabled (include "podberth.hasScheduler" .) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podberth.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken extender makes every replica unready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podberth.selectorLabels" . | nindent 6 }}
{{- end }}
