apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: portcullis
  namespace: portcullis-system
  labels: {app.kubernetes.io/name: portcullis}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: portcullis}
  endpoints:
    - {port: metrics, interval: 30s}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: portcullis-metrics
  namespace: portcullis-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: portcullis}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        - namespaceSelector:
            matchLabels: {metrics: enabled}
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: [monitoring, openshift-monitoring, openshift-user-workload-monitoring]
