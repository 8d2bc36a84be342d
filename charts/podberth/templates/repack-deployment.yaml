{{- if include "podberth.hasRepacker" . }}
{{- $name := include "podberth.fullname" . }}
{{- $repack := .Values.repack }}
{{- $model := or .Values.model.configMap .Values.model.volume }}
{{ include "podberth.controllerDeployment" (list . "repack") }}
      containers:
        - name: repack
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - repack
            - {{ include "podberth.modelFlag" . }}
            - --scheduler-name={{ .Values.schedulerName }}
            - --scheduler-lease={{ .Values.schedulerName }}
            - --lease-name={{ $name }}-repack
            - --lease-namespace={{ .Release.Namespace }}
            - --metrics-host=$(POD_IP)
            - --metrics-port=9090
            {{- include "podberth.priceFlags" . }}
            {{- include "podberth.fixedNodesFlag" . }}
            {{- range $flag, $value := dict "patience" $repack.patience "window" $repack.window "max-moves" $repack.maxMoves }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- range $flag, $on := dict "apply" $repack.apply "move-jobs" $repack.moveJobs }}
            {{- if $on }}
            - --{{ $flag }}
            {{- end }}
            {{- end }}
            {{- if kindIs "bool" $repack.moveSingleReplicas }}
            - --{{ ternary "" "no-" $repack.moveSingleReplicas }}move-single-replicas
            {{- end }}
            - --min-on-demand={{ include "podberth.minOnDemand" . }}
            {{- if .Values.extenderOnly.enabled }}
            - --extender-url=http://{{ $name }}-metrics.{{ .Release.Namespace }}.svc:9090
            {{- end }}
            {{- range $repack.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- include "podberth.controllerContainer" (list . "repack") | nindent 10 }}
            {{- include "podberth.priceMount" . }}
            {{- if $model }}
            - {name: model, mountPath: {{ include "podberth.modelMount" . }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- include "podberth.priceVolume" . }}
        {{- if $model }}
        - {{ merge (dict "name" "model") (.Values.model.volume | default (dict "configMap" (dict "name" .Values.model.configMap))) | toJson }}
        {{- end }}
{{- end }}
