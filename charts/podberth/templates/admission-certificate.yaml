{{- if and (include "podberth.hasAdmission" .) (dig "certManager" "enabled" false (.Values.admission | default dict)) }}
{{- $name := printf "%s-admission" (include "podberth.fullname" .) }}
{{- $issuer := .Values.admission.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podberth.metadata" (list . "-admission") | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ $issuer | default (dict "kind" "Issuer" "name" $name) | toJson }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podberth.metadata" (list . "-admission") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
