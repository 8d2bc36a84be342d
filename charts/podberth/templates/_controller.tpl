{{/* What the controllers and the admission webhook share. Each takes (list $ NAME), where NAME is also its key in the values.
A third item may hold options: `serviceAccount` in place of its own, `webhookPort`, `knowsItsPod` and `ignoresPrices`. */}}

{{- define "podberth.controllerLabels" -}}
{{- $part := last . -}}
{{- with first . -}}
app.kubernetes.io/name: podberth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: {{ $part }}
{{- end -}}
{{- end -}}

{{/* The Deployment, up to its containers. */}}
{{- define "podberth.controllerDeployment" -}}
{{- $part := index . 1 -}}
{{- $options := index (append . dict) 2 -}}
{{- with first . -}}
{{- $selector := include "podberth.controllerLabels" (list . $part) | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podberth.metadata" (list . (print "-" $part)) | nindent 2 }}
spec:
  replicas: {{ int (dig "replicas" 1 (get .Values $part)) }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podberth.labels" . | fromYaml) $selector .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := dict }}
      {{- if and .Values.prices (not $options.ignoresPrices) }}
      {{- $annotations = dict "checksum/prices" (sha256sum (toString .Values.prices)) }}
      {{- end }}
      {{- with merge $annotations .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $options.serviceAccount | default (print (include "podberth.fullname" .) "-" $part) }}
      automountServiceAccountToken: true
      priorityClassName: {{ .Values.priorityClassName | default (include "podberth.fullname" .) }}
      {{- include "podberth.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
{{- end -}}
{{- end -}}

{{/* The container, from after its arguments to its first mount. */}}
{{- define "podberth.controllerContainer" -}}
{{- $part := index . 1 -}}
{{- $options := index (append . dict) 2 -}}
{{- with first . -}}
env:
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  {{- if $options.knowsItsPod }}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  {{- end }}
ports:
  - {name: metrics, containerPort: 9090}
  {{- with $options.webhookPort }}
  - {name: webhook, containerPort: {{ . }}}
  {{- end }}
{{ include "podberth.probes" (list . (dict "port" "metrics") "/readyz") }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml (get .Values $part).resources | nindent 2 }}
{{ include "podberth.containerSecurityContext" . }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
{{- end -}}
{{- end -}}

{{/* A controller's flags, mount and volume for prices. Each takes $. */}}
{{- define "podberth.priceFlags" -}}
{{- if .Values.prices }}
            - --prices=/etc/podberth/prices/prices.csv
{{- end }}
{{- if .Values.spotAsOnDemand }}
            - --spot-as-on-demand
{{- end }}
{{- end -}}

{{- define "podberth.fixedNodesFlag" -}}
{{- with .Values.fixedNodes }}
            - {{ printf "--fixed-nodes=%s" . | quote }}
{{- end }}
{{- end -}}

{{/* What the recorder and the repacker read to describe a cluster. */}}
{{- define "podberth.factRules" -}}
- {apiGroups: [""], resources: [nodes, pods, services, namespaces, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch]}
- {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
{{- end -}}

{{- define "podberth.priceMount" -}}
{{- if .Values.prices }}
            - {name: prices, mountPath: /etc/podberth/prices, readOnly: true}
{{- end }}
{{- end -}}

{{- define "podberth.priceVolume" -}}
{{- if .Values.prices }}
        - {name: prices, configMap: {name: {{ include "podberth.fullname" . }}-prices}}
{{- end }}
{{- end -}}

{{- define "podberth.controllerModelMount" -}}
{{- if or .Values.model.configMap .Values.model.volume }}
            - {name: model, mountPath: {{ include "podberth.modelMount" . }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "podberth.controllerModelVolume" -}}
{{- if or .Values.model.configMap .Values.model.volume }}
        - {{ merge (dict "name" "model") (.Values.model.volume | default (dict "configMap" (dict "name" .Values.model.configMap))) | toJson }}
{{- end }}
{{- end -}}

{{- define "podberth.placeholderImage" -}}
{{- .Values.repack.placeholderImage | default (include "podberth.image" .) -}}
{{- end -}}

{{/* The rules and the policy by which a part may write the ConfigMap of kinds of node, and no other. */}}
{{- define "podberth.kindRules" -}}
{{- $root := first . }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [podberth-node-kinds], verbs: [get, patch]}
{{ include "podberth.accountPolicy" (dict
  "root" $root "part" (last .) "name" "kinds"
  "rule" `{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}`
  "condition" "object.metadata.name == 'podberth-node-kinds'"
  "message" "this account may create only the ConfigMap podberth-node-kinds") }}
{{- end -}}

{{- define "podberth.controllerMonitoring" -}}
{{- $part := index . 1 -}}
{{- $options := index (append . dict) 2 -}}
{{- with first . -}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podberth.metadata" (list . (print "-" $part)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podberth.controllerLabels" (list . $part) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9090
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with $options.webhookPort }}
    # Its caller's address is not known here.
    - ports:
        - port: {{ . }}
    {{- end }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "podberth.metadata" (list . (print "-" $part) .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "podberth.controllerLabels" (list . $part) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "podberth.fullname" . }}-{{ $part }}}
{{- end }}
{{- if and .Values.dashboards.enabled (.Files.Get (printf "dashboards/optional/%s.json" $part)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podberth.metadata" (list . (print "-" $part "-dashboard") .Values.dashboards.labels) | nindent 2 }}
  {{- with .Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  podberth-{{ $part }}.json: |
    {{- .Files.Get (printf "dashboards/optional/%s.json" $part) | trim | nindent 4 }}
{{- end }}
{{- end -}}
{{- end -}}

{{/* An account of its own, so that the extender's stays unable to write. The two roles of its name are bound to it. */}}
{{- define "podberth.controllerAccount" -}}
{{- $part := last . -}}
{{- with first . -}}
{{- $root := . -}}
{{- $name := printf "%s-%s" (include "podberth.fullname" .) $part -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podberth.metadata" (list . (print "-" $part)) | nindent 2 }}
automountServiceAccountToken: false
{{- range $kind := .Values.rbac.create | ternary (list "ClusterRole" "Role") list }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "podberth.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}
{{- end -}}
{{- end -}}
