# Needs a node with NVIDIA's device plugin. For a MIG slice, ask for nvidia.com/mig-1g.10gb or the like.
apiVersion: v1
kind: Pod
metadata:
  name: gpu
spec:
  schedulerName: podberth
  restartPolicy: Never
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: train
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {nvidia.com/gpu: 1}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
