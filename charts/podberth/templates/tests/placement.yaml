# This pod runs only if Podberth's scheduler binds it, and succeeds only if an extender is ready.
apiVersion: v1
kind: Pod
metadata:
  {{- include "podberth.metadata" (list . "-test" (dict "app.kubernetes.io/component" "test")) | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- if include "podberth.hasScheduler" . }}
  schedulerName: {{ .Values.schedulerName | quote }}
  {{- end }}
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "podberth.podSettings" . | nindent 2 }}
  containers:
    - name: test
      {{- if include "podberth.hasExtender" . }}
      image: {{ include "podberth.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - python
        - -c
        - |
          import sys, urllib3
          patience = urllib3.Retry(6, backoff_factor=0.5, status_forcelist=[503])
          sys.exit(urllib3.request("GET", sys.argv[1], retries=patience, timeout=5).status != 200)
        - http://{{ include "podberth.fullname" . }}-metrics:9090/readyz
      {{- else }}
      image: {{ include "podberth.schedulerImage" . | quote }}
      command: [kube-scheduler, --version]
      {{- end }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      {{- include "podberth.containerSecurityContext" . | nindent 6 }}
