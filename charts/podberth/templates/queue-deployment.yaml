{{- if .Values.queue.enabled }}
{{- $selector := include "podberth.queueSelectorLabels" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podberth.metadata" (list . "-queue") | nindent 2 }}
spec:
  replicas: {{ int .Values.queue.replicas }}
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
      serviceAccountName: {{ include "podberth.fullname" . }}-queue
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
      containers:
        - name: queue
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - queue
            - --ageing={{ .Values.queue.ageing }}
            - --deadline={{ .Values.queue.deadline }}
            - --placement-timeout={{ .Values.queue.placementTimeout }}
            - --lease-name={{ include "podberth.fullname" . }}-queue
            - --lease-namespace={{ .Release.Namespace }}
            - --metrics-host=$(POD_IP)
            - --metrics-port=9090
            {{- if .Values.queue.modelConfigMap }}
            - --model=/etc/podberth/model
            {{- end }}
            {{- range .Values.queue.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.queue.resources | nindent 12 }}
          {{- include "podberth.containerSecurityContext" . | nindent 10 }}
      {{- with .Values.queue.modelConfigMap }}
          volumeMounts:
            - {name: model, mountPath: /etc/podberth/model, readOnly: true}
      volumes:
        - name: model
          configMap:
            name: {{ . | quote }}
      {{- end }}
{{- end }}
