{{- if include "podberth.hasRepacker" . }}
{{ include "podberth.controllerMonitoring" (list . "repack") }}
{{- end }}
