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
{{- /* /readyz fails when it cannot read the cluster, which holds back a bad roll-out. It came with 1.31. */}}
{{- $version := regexFind "[0-9]+\\.[0-9]+" (include "podberth.schedulerTag" .) | default "1.31" }}
{{- $ready := semverCompare ">=1.31" $version | ternary "/readyz" "/healthz" }}
{{- $patient := dict "liveness" (dict "timeoutSeconds" 15 "failureThreshold" 8) }}
# No probe depends on the extender.
{{ include "podberth.probes" (list . (dict "port" "scheduler" "scheme" "HTTPS") $ready $patient) }}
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
  - --min-on-demand={{ include "podberth.minOnDemand" . }}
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
# Liveness restarts this container alone, and a hung process ignores SIGTERM, hence the short grace.
# Readiness only holds back a roll-out: kube-scheduler binds pods whether or not its own pod is ready.
{{ include "podberth.probes" (list . (dict "port" "metrics") "/readyz" (dict "liveness" (dict "terminationGracePeriodSeconds" 5))) }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.extender.resources | nindent 2 }}
{{ include "podberth.containerSecurityContext" . }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.prices }}
  - {name: prices, mountPath: /etc/podberth/prices, readOnly: true}
  {{- end }}
  {{- if $mounted }}
  # No subPath: Kubernetes would never update it.
  - {name: model, mountPath: {{ include "podberth.modelMount" . }}, readOnly: true}
  {{- end }}
  {{- if $alone }}
  - {name: tls, mountPath: /etc/podberth/tls, readOnly: true}
  {{- end }}
{{- end -}}
