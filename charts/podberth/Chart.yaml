apiVersion: v2
name: podberth
description: A second kube-scheduler, with an extender that places pods with a small learned value network
type: application
version: 0.1.0
appVersion: 0.1.0
# "-0" admits versions such as v1.33.5-eks-113cf36.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, bin-packing, gpu]
annotations:
  artifacthub.io/license: Apache-2.0
