{{- if .Values.alerts.enabled }}
{{- $rules := list }}
{{- $unknown := .Values.alerts.disabled }}
{{- range .Files.Get "alerts/rules.yaml" | fromYamlArray }}
{{- $unknown = without $unknown .alert }}
{{- $part := regexFind "^Podberth(Repack|Admission)" .alert | trimPrefix "Podberth" }}
{{- $job := list (include "podberth.fullname" $) (lower $part) | compact | join "-" }}
{{- $scope := printf "job=%q, namespace=%q" $job $.Release.Namespace }}
{{- $watched := replace "Repack" "Repacker" $part | default (eq .alert "PodberthNoLeader" | ternary "Scheduler" "Extender") }}
{{- $applies := include (print "podberth.has" $watched) $ }}
{{- if and $applies (not (has .alert $.Values.alerts.disabled)) }}
{{- $_ := set . "expr" (replace "SCOPE" $scope .expr) }}
{{- $_ := merge .labels (dict "job" $job "namespace" $.Release.Namespace) }}
{{- if $.Values.alerts.runbookUrl }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $.Values.alerts.runbookUrl (lower .alert)) }}
{{- end }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "alerts.disabled: there is no alert named %s" (join ", " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "podberth.metadata" (list . "" .Values.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: podberth
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
