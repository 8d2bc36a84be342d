{{/* A test holds this equal to what `podberth scheduler-config` prints. */}}
{{- define "podberth.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: {{ int .Values.scheduler.qps }}
  burst: {{ int .Values.scheduler.burst }}
leaderElection:
  leaderElect: true
  resourceName: {{ .Values.schedulerName | quote }}
  resourceNamespace: {{ .Release.Namespace | quote }}
{{- /* A replacement can only be steered to a node that kube-scheduler offers. */}}
{{- $steers := and (include "podberth.hasRepacker" .) (.Values.repack | default dict).apply }}
{{- with $steers | empty | ternary (int .Values.scheduler.percentageOfNodesToScore) 100 }}
percentageOfNodesToScore: {{ . }}
{{- end }}
profiles:
  - schedulerName: {{ .Values.schedulerName | quote }}
    {{- if eq (include "podberth.mode" .) "active" }}
    plugins:
      score:
        enabled:
          - {name: TaintToleration, weight: 15}
          - {name: NodeAffinity, weight: 10}
          - {name: PodTopologySpread, weight: 10}
          - {name: InterPodAffinity, weight: 10}
    {{- end }}
{{- if include "podberth.hasExtender" . }}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 2
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 250ms
{{- end }}
{{- end -}}
