{{- include "podberth.validate" . }}
{{- $scheduler := include "podberth.hasScheduler" . }}
{{- $extender := include "podberth.hasExtender" . }}
{{- $selector := include "podberth.selectorLabels" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podberth.metadata" (list . "") | nindent 2 }}
spec:
  {{- if $scheduler }}
  replicas: {{ int .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  # Two extenders behind one Service would each hold half of the ledger.
  replicas: 1
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podberth.labels" . | fromYaml) $selector .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $own := dict "kubectl.kubernetes.io/default-container" ($extender | empty | ternary "kube-scheduler" "extender") }}
        {{- if $scheduler }}
        {{- $_ := set $own "checksum/scheduler-config" (include "podberth.schedulerConfig" . | sha256sum) }}
        {{- end }}
        {{- with .Values.prices }}
        {{- $_ := set $own "checksum/prices" (sha256sum .) }}
        {{- end }}
        {{- merge $own .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "podberth.serviceAccountName" . }}
      automountServiceAccountToken: true
      priorityClassName: {{ .Values.priorityClassName | default (include "podberth.fullname" .) }}
      {{- include "podberth.podSettings" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                labelSelector:
                  matchLabels:
                    {{- toYaml $selector | nindent 20 }}
            {{- end }}
        {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # The scheduler comes first, and the extender is no init container: a slow pull or a crash holds up nothing.
      containers:
        {{- if $scheduler }}
        - {{ include "podberth.schedulerContainer" . | indent 10 | trim }}
        {{- end }}
        {{- if $extender }}
        - {{ include "podberth.extenderContainer" . | indent 10 | trim }}
        {{- end }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- if $scheduler }}
        - name: scheduler-config
          configMap:
            name: {{ include "podberth.fullname" . }}-scheduler
        {{- else }}
        - name: tls
          secret:
            secretName: {{ .Values.extenderOnly.tlsSecret | quote }}
        {{- end }}
        {{- if and $extender .Values.prices }}
        - name: prices
          configMap:
            name: {{ include "podberth.fullname" . }}-prices
            optional: true
        {{- end }}
        {{- if and $extender .Values.model.configMap }}
        - name: model
          configMap:
            name: {{ .Values.model.configMap | quote }}
            # Otherwise a missing model would keep the scheduler from starting too.
            optional: true
        {{- else if and $extender .Values.model.volume }}
        - name: model
          {{- toYaml .Values.model.volume | nindent 10 }}
        {{- end }}
