{{- /* One file, so that `helm template --show-only` gives the recorder with nothing else of Podberth. */}}
{{- if .Values.recorder.enabled }}
{{- $name := printf "%s-recorder" (include "podberth.fullname" .) }}
{{- $account := .Values.serviceAccount.create | ternary $name (include "podberth.serviceAccountName" .) }}
{{- $selector := set (include "podberth.selectorLabels" . | fromYaml) "app.kubernetes.io/component" "recorder" }}
{{- $values := deepCopy .Values }}
{{- $security := $values.podSecurityContext | default dict }}
{{- if and $security.runAsGroup (not $security.fsGroup) }}
{{- /* A new volume belongs to root. */}}
{{- $_ := set $security "fsGroup" $security.runAsGroup }}
{{- end }}
apiVersion: apps/v1
# Its volume outlives the release, and two recorders never share it.
kind: StatefulSet
metadata:
  {{- include "podberth.metadata" (list . "-recorder") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podberth.labels" . | fromYaml) $selector .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $account }}
      automountServiceAccountToken: true
      {{- include "podberth.podSettings" (dict "Values" $values) | nindent 6 }}
      containers:
        - name: recorder
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - record
            - --out=/recording
            - --max-size={{ .Values.recorder.maxSize }}
            {{- if .Values.recorder.anonymize }}
            - --anonymize
            {{- end }}
            {{- include "podberth.fixedNodesFlag" . }}
            {{- range .Values.recorder.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.recorder.resources | nindent 12 }}
          {{- include "podberth.containerSecurityContext" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: recording, mountPath: /recording}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
  volumeClaimTemplates:
    - metadata:
        name: recording
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.recorder.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.recorder.volumeSize }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podberth.metadata" (list . "-recorder") | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
rules:
  {{- include "podberth.factRules" . | nindent 2 }}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
