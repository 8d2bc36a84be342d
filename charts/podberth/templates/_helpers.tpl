{{/* 48 characters leave room for the suffixes. */}}
{{- define "podberth.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-podberth" .Release.Name) (contains "podberth" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 48 | trimAll "-" -}}
{{- end -}}

{{- define "podberth.labels" -}}
app.kubernetes.io/name: podberth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "podberth.selectorLabels" -}}
app.kubernetes.io/name: podberth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: scheduler
{{- end -}}

{{/* The metadata of a namespaced object. Takes (list $ SUFFIX), and optionally further labels. */}}
{{- define "podberth.metadata" -}}
{{- $root := first . -}}
name: {{ include "podberth.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- $own := include "podberth.labels" $root | fromYaml }}
  {{- merge $own (slice . 2 | first | default dict) | toYaml | nindent 2 }}
{{- end -}}

{{/* YAML reads a bare off as false. */}}
{{- define "podberth.mode" -}}
{{- .Values.mode | default "off" -}}
{{- end -}}

{{/* Each of these is empty for "no". */}}
{{- define "podberth.hasScheduler" -}}
{{- if not .Values.extenderOnly.enabled }}yes{{ end -}}
{{- end -}}

{{- define "podberth.hasExtender" -}}
{{- if or .Values.extenderOnly.enabled (ne (include "podberth.mode" .) "off") }}yes{{ end -}}
{{- end -}}

{{/* An upgrade with --reuse-values from a chart with no repacker leaves these values out. */}}
{{- define "podberth.hasRepacker" -}}
{{- if and (.Values.repack | default dict).enabled (include "podberth.hasExtender" .) }}yes{{ end -}}
{{- end -}}

{{- define "podberth.modelFlag" -}}
{{- $mounted := or .Values.model.configMap .Values.model.volume -}}
{{- printf "--model=%s" ($mounted | empty | ternary .Values.model.name (printf "/etc/podberth/model/%s" .Values.model.path | clean)) | quote -}}
{{- end -}}

{{- define "podberth.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "podberth.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "podberth.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "podberth.serviceAccountName" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "podberth.image" -}}
{{- if .Values.image.digest -}}
{{- .Values.image.repository }}@{{ .Values.image.digest -}}
{{- else -}}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}
{{- end -}}

{{/* There is no image for a vendor's version, such as v1.34.1-gke.1829001. */}}
{{- define "podberth.schedulerImage" -}}
{{- $cluster := regexFind "[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version -}}
{{- $cluster = $cluster | default (printf "%s.0" (regexFind "[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version)) -}}
{{- .Values.scheduler.image.repository }}:{{ .Values.scheduler.image.tag | default (printf "v%s" $cluster) -}}
{{- end -}}

{{- define "podberth.containerSecurityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* What every pod of the release shares. */}}
{{- define "podberth.podSettings" -}}
# A Service named podberth would set PODBERTH_PORT.
enableServiceLinks: false
{{ dict "securityContext" .Values.podSecurityContext | toYaml }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Mistakes that the schema cannot name clearly. */}}
{{- define "podberth.validate" -}}
{{- if and .Values.model.configMap .Values.model.volume -}}
{{- fail "set model.configMap or model.volume, not both" -}}
{{- end -}}
{{- if and .Values.model.path (not .Values.model.volume) -}}
{{- fail "model.path is a folder in model.volume, which is not set" -}}
{{- end -}}
{{- if and .Values.extenderOnly.enabled (not .Values.extenderOnly.tlsSecret) -}}
{{- fail "extenderOnly.tlsSecret is needed: the webhooks leave the pod only with TLS and client certificates" -}}
{{- end -}}
{{- if and (include "podberth.hasScheduler" .) (eq .Values.schedulerName "default-scheduler") -}}
{{- fail "schedulerName cannot be default-scheduler: two schedulers would bind the same pods" -}}
{{- end -}}
{{- if and .Values.alerts.enabled (not .Values.podMonitor.enabled) -}}
{{- fail "alerts.enabled needs podMonitor.enabled, which gives the series the labels that the alerts select" -}}
{{- end -}}
{{- end -}}
