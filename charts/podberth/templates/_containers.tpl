{{- define "podberth.schedulerContainer" -}}
name: kube-scheduler
image: {{ include "podberth.schedulerImage" . | quote }}
imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
command: [kube-scheduler]
args:
  - --config=/etc/podberth/scheduler/config.yaml
  - --secure-port=10259
  # Prometheus then needs no token, and this pod no role in kube-system.
  - --authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics
  - --authentication-skip-lookup=true
  {{- range .Values.scheduler.extraArgs }}
  - {{ . | quote }}
  {{- end }}
ports:
  - {name: scheduler, containerPort: 10259}
# Neither probe depends on the extender.
livenessProbe:
  httpGet: {path: /healthz, port: scheduler, scheme: HTTPS}
  initialDelaySeconds: 15
  timeoutSeconds: 15
  failureThreshold: 8
readinessProbe:
  httpGet: {path: /healthz, port: scheduler, scheme: HTTPS}
  periodSeconds: 5
  timeoutSeconds: 5
resources:
  {{- toYaml .Values.scheduler.resources | nindent 2 }}
{{ include "podberth.containerSecurityContext" . }}
volumeMounts:
  - {name: scheduler-config, mountPath: /etc/podberth/scheduler, readOnly: true}
{{- end -}}

{{- define "podberth.extenderContainer" -}}
{{- $alone := .Values.extenderOnly.enabled -}}
{{- $mounted := or .Values.model.configMap .Values.model.volume -}}
name: extender
image: {{ include "podberth.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
  - serve
  - --mode={{ include "podberth.mode" . }}
  - {{ include "podberth.modelFlag" . }}
  - {{ printf "--host=%s" ($alone | ternary .Values.extenderOnly.listenAddress "127.0.0.1") | quote }}
  - --port=8888
  - --metrics-host=$(POD_IP)
  - --metrics-port=9090
  {{- with .Values.namespaceSelector }}
  - {{ printf "--namespace-selector=%s" . | quote }}
  {{- end }}
  {{- if .Values.prices }}
  - --prices=/etc/podberth/prices/prices.csv
  {{- end }}
  {{- if .Values.spotAsOnDemand }}
  - --spot-as-on-demand
  {{- end }}
  {{- if not .Values.extender.decideInFilter }}
  - --no-decide-in-filter
  {{- end }}
  {{- if $alone }}
  - --tls-cert-file=/etc/podberth/tls/tls.crt
  - --tls-key-file=/etc/podberth/tls/tls.key
  - --tls-client-ca-file=/etc/podberth/tls/ca.crt
  {{- end }}
  {{- range .Values.extender.extraArgs }}
  - {{ . | quote }}
  {{- end }}
env:
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
ports:
  - {name: metrics, containerPort: 9090}
  {{- if $alone }}
  - {name: webhooks, containerPort: 8888}
  {{- end }}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
# It restarts this container alone. A hung process ignores SIGTERM, hence the short grace.
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  terminationGracePeriodSeconds: 5
# It holds back a roll-out. kube-scheduler binds pods whether or not its own pod is ready.
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.extender.resources | nindent 2 }}
{{ include "podberth.containerSecurityContext" . }}
{{- if or $mounted $alone .Values.prices }}
volumeMounts:
  {{- if .Values.prices }}
  - {name: prices, mountPath: /etc/podberth/prices, readOnly: true}
  {{- end }}
  {{- if $mounted }}
  # No subPath: Kubernetes would never update it.
  - {name: model, mountPath: /etc/podberth/model, readOnly: true}
  {{- end }}
  {{- if $alone }}
  - {name: tls, mountPath: /etc/podberth/tls, readOnly: true}
  {{- end }}
{{- end }}
{{- end -}}
