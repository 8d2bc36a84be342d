{{- if include "podberth.hasAdmission" . }}
{{- $name := printf "%s-admission" (include "podberth.fullname" .) }}
{{- $selector := .Values.admission.namespaceSelector | default dict }}
{{- if not (or $selector.matchLabels $selector.matchExpressions) }}
{{- $selector = dict "matchLabels" (dict "podberth.io/adopt" "true") }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "podberth.metadata" (list . "-admission") | nindent 2 }}
spec:
  selector:
    {{- include "podberth.controllerLabels" (list . "admission") | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
  annotations:
    # AKS would add the two expressions below to the selector, and Helm would then conflict with it.
    admissions.enforcer/disabled: "true"
  {{- if dig "certManager" "enabled" false .Values.admission }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: adopt.podberth.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # Whatever goes wrong, the pod is created, and the default scheduler places it.
    failurePolicy: Ignore
    timeoutSeconds: 2
    # The replicas or cert-manager add the caBundle.
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, path: /adopt}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    namespaceSelector:
      {{- with $selector.matchLabels }}
      matchLabels:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
        {{- range $selector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
        - {key: control-plane, operator: NotIn, values: ["true"]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
{{- end }}
