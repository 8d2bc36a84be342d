{{- if include "podberth.hasRepacker" . }}
{{- $name := include "podberth.fullname" . }}
{{- $repack := .Values.repack }}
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
            {{- if kindIs "bool" $repack.startNodes }}
            - --{{ ternary "" "no-" $repack.startNodes }}start-nodes
            {{- end }}
            - {{ printf "--placeholder-image=%s" (include "podberth.placeholderImage" .) | quote }}
            {{- if not $repack.placeholderImage }}
            - --placeholder-sleeps
            {{- end }}
            {{- with .Values.imagePullSecrets }}
            - --placeholder-pull-secrets={{ range . }}{{ .name }},{{ end }}
            {{- end }}
            - --placeholder-priority-class={{ $name }}-placeholder
            - --own-pod=$(POD_NAME):$(POD_UID)
            - --min-on-demand={{ include "podberth.minOnDemand" . }}
            {{- if .Values.extenderOnly.enabled }}
            - --extender-url=http://{{ $name }}-metrics.{{ .Release.Namespace }}.svc:9090
            {{- end }}
            {{- range $repack.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- include "podberth.controllerContainer" (list . "repack" (dict "knowsItsPod" true)) | nindent 10 }}
            {{- include "podberth.priceMount" . }}
            {{- include "podberth.controllerModelMount" . }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- include "podberth.priceVolume" . }}
        {{- include "podberth.controllerModelVolume" . }}
{{- end }}
