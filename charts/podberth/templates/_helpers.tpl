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

{{- define "podberth.hasAdmission" -}}
{{- if and (.Values.admission | default dict).enabled (ne (include "podberth.mode" .) "off") }}yes{{ end -}}
{{- end -}}

{{/* A model is named after its folder. */}}
{{- define "podberth.modelMount" -}}
{{- $claim := dig "persistentVolumeClaim" "claimName" "" (.Values.model.volume | default dict) -}}
/etc/podberth/model{{ with .Values.model.configMap | default $claim }}/{{ . }}{{ end }}
{{- end -}}

{{- define "podberth.modelFlag" -}}
{{- $mounted := or .Values.model.configMap .Values.model.volume -}}
{{- $folder := printf "%s/%s" (include "podberth.modelMount" .) .Values.model.path | clean -}}
{{- printf "--model=%s" ($mounted | empty | ternary .Values.model.name $folder) | quote -}}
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

{{/* There is no image for a vendor's version, such as v1.34.1-gke.1829001, nor for its patch number, as in v1.30.101. */}}
{{- define "podberth.schedulerTag" -}}
{{- $cluster := regexFind "[0-9]+\\.[0-9]+(\\.[0-9]+)?" .Capabilities.KubeVersion.Version | semver -}}
{{- $patch := lt $cluster.Patch 50 | ternary $cluster.Patch 0 -}}
{{- .Values.scheduler.image.tag | default (printf "v%d.%d.%d" $cluster.Major $cluster.Minor $patch) -}}
{{- end -}}

{{/* A container's three probes. Takes (list $ HTTP_GET READY_PATH), and optionally its own settings by probe. */}}
{{- define "podberth.probes" -}}
{{- $given := (first .).Values.probes | default dict -}}
{{- $own := slice . 3 | first | default dict -}}
{{- $usual := dict "startup" (dict "periodSeconds" 2 "timeoutSeconds" 5 "failureThreshold" 300) "liveness" (dict "timeoutSeconds" 5) "readiness" (dict "periodSeconds" 5 "timeoutSeconds" 5) -}}
{{- $probes := dict -}}
{{- range $kind, $settings := $usual -}}
{{- $get := merge (dict "path" (eq $kind "readiness" | ternary (index $ 2) "/healthz")) (index $ 1) -}}
{{- $_ := set $probes (print $kind "Probe") (merge (dict "httpGet" $get) (get $given $kind | default dict) (get $own $kind | default dict) $settings) -}}
{{- end -}}
{{- toYaml $probes -}}
{{- end -}}

{{/* The Kubernetes client writes a kubeconfig's inline certificates to files. An emptyDir on disk would block an autoscaler. */}}
{{- define "podberth.tmpVolume" -}}
- {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
{{- end -}}

{{- define "podberth.schedulerImage" -}}
{{- .Values.scheduler.image.repository }}:{{ include "podberth.schedulerTag" . -}}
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

{{/* An upgrade that reuses older values has none. */}}
{{- define "podberth.minOnDemand" -}}
{{- hasKey .Values "minOnDemand" | ternary .Values.minOnDemand 1 | int -}}
{{- end -}}

{{/* Mistakes that the schema cannot name clearly. */}}
{{- define "podberth.validate" -}}
{{- if and .Values.model.configMap .Values.model.volume -}}
{{- fail "set model.configMap or model.volume, not both" -}}
{{- end -}}
{{- $words := regexReplaceAll `[\W_]+` (.Values.prices | default "" | trunc 65536) "" | lower -}}
{{- if and .Values.prices (not (regexMatch `instancetype.*(hourlyprice|spotprice)|(hourlyprice|spotprice).*instancetype|priceperunit|ondemandhourlyrate|armskuname|machinetype.*usd|apiname.*ondemand` $words)) -}}
{{- fail "prices needs a header with the columns instance_type and hourly_price, or that of a cloud's own table" -}}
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
{{- if and (include "podberth.hasAdmission" .) .Values.extenderOnly.enabled -}}
{{- fail "admission.enabled needs the chart's own scheduler, which extenderOnly leaves out" -}}
{{- end -}}
{{- if and .Values.alerts.enabled (not .Values.podMonitor.enabled) -}}
{{- fail "alerts.enabled needs podMonitor.enabled, which gives the series the labels that the alerts select" -}}
{{- end -}}
{{- end -}}
