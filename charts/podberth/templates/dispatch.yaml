{{- if .Values.dispatch.enabled }}
{{- $own := .Values.dispatch }}
{{- if not (and $own.members $own.namespaces) }}
{{- fail "dispatch.enabled needs dispatch.members and dispatch.namespaces" }}
{{- end }}
{{- $name := printf "%s-dispatch" (include "podberth.fullname" .) }}
{{- $account := .Values.serviceAccount.create | ternary $name (include "podberth.serviceAccountName" .) }}
{{- $selector := set (include "podberth.selectorLabels" . | fromYaml) "app.kubernetes.io/component" "dispatch" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podberth.metadata" (list . "-dispatch") | nindent 2 }}
spec:
  replicas: {{ int $own.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podberth.labels" . | fromYaml) $selector .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ $account }}
      automountServiceAccountToken: true
      priorityClassName: {{ .Values.priorityClassName | default (include "podberth.fullname" .) }}
      {{- include "podberth.podSettings" . | nindent 6 }}
      containers:
        - name: dispatch
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - dispatch
            - --lease-name={{ $name }}
            - --lease-namespace={{ .Release.Namespace }}
            - --metrics-host=$(POD_IP)
            - --metrics-port=9090
            {{- range $own.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range $member := $own.members }}
            - --member={{ $member.name }}=/etc/podberth/members/{{ $member.name }}/kubeconfig
            {{- range $key, $value := $member.labels }}
            - {{ printf "--member-label=%s:%s=%s" $member.name $key $value | quote }}
            {{- end }}
            {{- end }}
            {{- with int $own.redispatchAfter }}
            - --redispatch-after={{ . }}
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          # Readiness follows the hub alone: a member that is down must not hold back a roll-out.
          {{- include "podberth.controllerContainer" (list . "dispatch") | nindent 10 }}
            {{- range $place, $member := $own.members }}
            - {name: member-{{ $place }}, mountPath: /etc/podberth/members/{{ $member.name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- range $place, $member := $own.members }}
        - name: member-{{ $place }}
          secret:
            secretName: {{ $member.secret | quote }}
        {{- end }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podberth.metadata" (list . "-dispatch") | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podberth.metadata" (list . "-dispatch") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9090
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "podberth.metadata" (list . "-dispatch" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}}
{{- end }}
{{- end }}
