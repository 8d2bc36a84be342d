{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podberth.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podberth.selectorLabels" . | nindent 6 }}
  # Egress stays open: the API server's address is not known here, and a wrong guess would stop scheduling.
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9090
        {{- if include "podberth.hasScheduler" . }}
        - port: 10259
        {{- end }}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels:
              app.kubernetes.io/instance: {{ $.Release.Name | quote }}
              app.kubernetes.io/component: test
        {{- if include "podberth.hasRepacker" $ }}
        - podSelector:
            matchLabels:
              {{- include "podberth.controllerLabels" (list $ "repack") | nindent 14 }}
        {{- end }}
      {{- end }}
    {{- if .Values.extenderOnly.enabled }}
    - ports:
        - port: 8888
      {{- with .Values.networkPolicy.webhooksFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
