{{- if .Values.queue.enabled }}
{{ include "podberth.controllerDeployment" (list . "queue") }}
      containers:
        - name: queue
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - queue
            - --ageing={{ .Values.queue.ageing }}
            - --deadline={{ .Values.queue.deadline }}
            - --unfit-deadline={{ dig "unfitDeadline" "auto" .Values.queue }}
            - --placement-timeout={{ .Values.queue.placementTimeout }}
            - --lease-name={{ include "podberth.fullname" . }}-queue
            - --lease-namespace={{ .Release.Namespace }}
            - --metrics-host=$(POD_IP)
            - --metrics-port=9090
            {{- include "podberth.priceFlags" . }}
            {{- with .Values.queue.modelConfigMap }}
            - --model=/etc/podberth/model/{{ . }}
            {{- end }}
            {{- range .Values.queue.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- include "podberth.controllerContainer" (list . "queue") | nindent 10 }}
            {{- include "podberth.priceMount" . }}
            {{- with .Values.queue.modelConfigMap }}
            - {name: model, mountPath: /etc/podberth/model/{{ . }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- include "podberth.priceVolume" . }}
        {{- with .Values.queue.modelConfigMap }}
        - {name: model, configMap: {name: {{ . | quote }}}}
        {{- end }}
{{- end }}
