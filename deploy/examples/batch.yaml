# A Job's pods have no preference to spread, so Podberth is free to pack them.
apiVersion: batch/v1
kind: Job
metadata:
  name: batch
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: podberth
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: work
          image: docker.io/library/busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
