# Rendered from charts/podberth by `make manifests`; do not edit it here.
# Before you apply it, set both images: see "Without Helm" in docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: podberth
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Not system-cluster-critical, which some providers admit only in kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podberth
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
description: For Podberth's own pods, which others need in order to be scheduled.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: podberth
      app.kubernetes.io/instance: "podberth"
      app.kubernetes.io/component: scheduler
  # Egress stays open: the API server's address is not known here, and a wrong guess would stop scheduling.
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9090
        - port: 10259
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  # A broken extender makes every replica unready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podberth
      app.kubernetes.io/instance: "podberth"
      app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podberth-scheduler
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: 50
      burst: 100
    leaderElection:
      leaderElect: true
      resourceName: "podberth"
      resourceNamespace: "podberth"
    profiles:
      - schedulerName: "podberth"
        plugins:
          score:
            enabled:
              - {name: TaintToleration, weight: 15}
              - {name: NodeAffinity, weight: 10}
              - {name: PodTopologySpread, weight: 10}
              - {name: InterPodAffinity, weight: 10}
    extenders:
      - urlPrefix: http://127.0.0.1:8888
        filterVerb: filter
        prioritizeVerb: prioritize
        weight: 2
        nodeCacheCapable: true
        ignorable: true
        httpTimeout: 250ms
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes, pods, services, namespaces]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podberth-extender
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podberth
subjects:
  - kind: ServiceAccount
    name: podberth
    namespace: "podberth"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podberth-scheduler
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-scheduler
subjects:
  - kind: ServiceAccount
    name: podberth
    namespace: "podberth"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podberth-volumes
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:volume-scheduler
subjects:
  - kind: ServiceAccount
    name: podberth
    namespace: "podberth"
---
# What `podberth explain` needs. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podberth-explain
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podberth-lease
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["podberth"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podberth-lease
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podberth-lease
subjects:
  - kind: ServiceAccount
    name: podberth
    namespace: "podberth"
---
apiVersion: v1
kind: Service
metadata:
  name: podberth-metrics
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/instance: podberth
    app.kubernetes.io/name: podberth
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/component: scheduler
      app.kubernetes.io/instance: podberth
      app.kubernetes.io/name: podberth
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: podberth
        app.kubernetes.io/name: podberth
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/scheduler-config: 7fc0d2e59bcfef26f3abbd0c7630405d5926d48de43790c3a102394b09185550
        kubectl.kubernetes.io/default-container: extender
    spec:
      serviceAccountName: podberth
      automountServiceAccountToken: true
      priorityClassName: podberth
      # A Service named podberth would set PODBERTH_PORT.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: scheduler
                    app.kubernetes.io/instance: podberth
                    app.kubernetes.io/name: podberth
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: scheduler
                    app.kubernetes.io/instance: podberth
                    app.kubernetes.io/name: podberth
      # The scheduler comes first, and the extender is no init container: a slow pull or a crash holds up nothing.
      containers:
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          imagePullPolicy: IfNotPresent
          command: [kube-scheduler]
          args:
            - --config=/etc/podberth/scheduler/config.yaml
            - --secure-port=10259
            # Prometheus then needs no token, and this pod no role in kube-system.
            - --authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics
            - --authentication-skip-lookup=true
          ports:
            - {name: scheduler, containerPort: 10259}
          # No probe depends on the extender.
          livenessProbe:
            failureThreshold: 8
            httpGet:
              path: /healthz
              port: scheduler
              scheme: HTTPS
            timeoutSeconds: 15
          readinessProbe:
            httpGet:
              path: /readyz
              port: scheduler
              scheme: HTTPS
            periodSeconds: 5
            timeoutSeconds: 5
          startupProbe:
            failureThreshold: 300
            httpGet:
              path: /healthz
              port: scheduler
              scheme: HTTPS
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scheduler-config, mountPath: /etc/podberth/scheduler, readOnly: true}
        - name: extender
          image: "podberth:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --mode=active
            - "--model=pack"
            - "--host=127.0.0.1"
            - --port=8888
            - --metrics-host=$(POD_IP)
            - --metrics-port=9090
            - --min-on-demand=1
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: 9090}
          # Liveness restarts this container alone, and a hung process ignores SIGTERM, hence the short grace.
          # Readiness only holds back a roll-out: kube-scheduler binds pods whether or not its own pod is ready.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            terminationGracePeriodSeconds: 5
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          startupProbe:
            failureThreshold: 300
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 250m
              memory: 640Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - name: scheduler-config
          configMap:
            name: podberth-scheduler
