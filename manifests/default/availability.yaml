# Above ordinary workloads, and below the cluster's own.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: portcullis
value: 1000000000
description: For portcullis, without which some writes to the API server are refused.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: portcullis
  namespace: portcullis-system
spec:
  maxUnavailable: 1
  # A replica that does not work must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: portcullis}
