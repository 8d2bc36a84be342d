{{- if include "podberth.hasAdmission" . }}
{{- $name := printf "%s-admission" (include "podberth.fullname" .) }}
{{- $issued := dig "certManager" "enabled" false .Values.admission }}
{{- $port := 8443 }}
{{- $part := list . "admission" (dict "webhookPort" $port "ignoresPrices" true) }}
{{ include "podberth.controllerDeployment" $part }}
      containers:
        - name: admission
          image: {{ include "podberth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - admission
            - --host=$(POD_IP)
            - --port={{ $port }}
            - --metrics-port=9090
            - --scheduler-name={{ .Values.schedulerName }}
            - --lease-name={{ .Values.schedulerName }}
            - --lease-namespace={{ .Release.Namespace }}
            {{- if $issued }}
            - --tls-cert-file=/etc/podberth/tls/tls.crt
            - --tls-key-file=/etc/podberth/tls/tls.key
            {{- else }}
            - --webhook-configuration={{ $name }}
            {{- end }}
          {{- include "podberth.controllerContainer" $part | nindent 10 }}
            {{- if $issued }}
            - {name: tls, mountPath: /etc/podberth/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- if $issued }}
        - {name: tls, secret: {secretName: {{ $name }}}}
        {{- end }}
{{ include "podberth.controllerMonitoring" $part }}
{{- end }}
