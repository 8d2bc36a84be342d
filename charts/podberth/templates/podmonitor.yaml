{{- if .Values.podMonitor.enabled }}
# Not a ServiceMonitor: a replica must be scraped while it is unready too.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "podberth.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "podberth.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    {{- if include "podberth.hasExtender" . }}
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "podberth.fullname" . }}}
    {{- end }}
    {{- if include "podberth.hasScheduler" . }}
    - port: scheduler
      interval: {{ .Values.podMonitor.interval }}
      scheme: https
      # kube-scheduler makes its own certificate at each start. No credential is sent.
      tlsConfig: {insecureSkipVerify: true}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "podberth.fullname" . }}}
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__], regex: "(scheduler|leader_election|process)_.*"}
    {{- end }}
{{- end }}
