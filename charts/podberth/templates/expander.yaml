{{- if (.Values.expander | default dict).enabled }}
{{- $name := printf "%s-expander" (include "podberth.fullname" .) }}
{{- $port := 7000 }}
{{- $part := list . "expander" (dict "webhookPort" $port) }}
{{ include "podberth.controllerDeployment" $part }}
      containers:
        - name: expander
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - expander
            - {{ include "podberth.modelFlag" . }}
            - --host=$(POD_IP)
            - --port={{ $port }}
            - --metrics-port=9090
            - --namespace={{ .Release.Namespace }}
            - --min-on-demand={{ include "podberth.minOnDemand" . }}
            - --tls-cert-file=/etc/podberth/tls/tls.crt
            - --tls-key-file=/etc/podberth/tls/tls.key
            {{- include "podberth.priceFlags" . }}
          {{- include "podberth.controllerContainer" $part | nindent 10 }}
            - {name: tls, mountPath: /etc/podberth/tls, readOnly: true}
            {{- include "podberth.priceMount" . }}
            {{- include "podberth.controllerModelMount" . }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        - {name: tls, secret: {secretName: {{ .Values.expander.tlsSecret | default $name | quote }}}}
        {{- include "podberth.priceVolume" . }}
        {{- include "podberth.controllerModelVolume" . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podberth.metadata" (list . "-expander") | nindent 2 }}
spec:
  selector:
    {{- include "podberth.controllerLabels" (list . "expander") | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $port }}, targetPort: webhook}
{{ include "podberth.controllerMonitoring" $part }}
---
{{ include "podberth.controllerAccount" (list . "expander") }}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podberth.metadata" (list . "-expander") | nindent 2 }}
rules:
  {{- include "podberth.kindRules" (list . "expander") }}
{{- end }}
{{- end }}
