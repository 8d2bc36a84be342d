{{- if .Values.dispatch.enabled }}
{{- $own := .Values.dispatch }}
{{- if not (and $own.members $own.namespaces) }}
{{- fail "dispatch.enabled needs dispatch.members and dispatch.namespaces" }}
{{- end }}
{{- $name := printf "%s-dispatch" (include "podberth.fullname" .) }}
{{- $account := .Values.serviceAccount.create | ternary $name (include "podberth.serviceAccountName" .) }}
{{ include "podberth.controllerDeployment" (list . "dispatch" (dict "serviceAccount" $account)) }}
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
            {{- include "podberth.priceFlags" . }}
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
            {{- include "podberth.priceMount" . }}
            {{- range $place, $member := $own.members }}
            - {name: member-{{ $place }}, mountPath: /etc/podberth/members/{{ $member.name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "podberth.tmpVolume" . | nindent 8 }}
        {{- include "podberth.priceVolume" . }}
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
{{ include "podberth.controllerMonitoring" (list . "dispatch") }}
{{- end }}
